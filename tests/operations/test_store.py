import os
import resource
import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from app.store import backup
from app.store.locations import connect
from app.store.store import Store
from benchmarks import faults
from benchmarks.harness import serving
from tests.operations.test_jobs import gauge
from tests.operations.test_released_store import FIXTURES
from tests.support import blobs, checked, codes, npy, problem, serve, timeless, wait_for

PAIRS = [[0, 0], [0, 1], [9, 0], [9, 1]]


def test_models_survive_kill_9(store):
    models = faults.kill_during_fits(store, 2)
    assert len(models) > 2
    assert faults.count_lost(store, models) == 0


def test_models_survive_a_disk_that_takes_no_more(tmp_path):
    with serving(store=tmp_path) as server:
        psutil.Process(server.process.pid).rlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))
        models = faults.fit_until_stopped(server, 0, 500)
        assert (
            server.send("POST", "/outliers", npy(blobs(50_000, 8, 3)[0]), name="wanted", k=5)[0]
            == 507
        )
        server.process.kill()
    assert 2 < len(models) < 500
    assert faults.count_lost(str(tmp_path), models) == 0


def test_replicas_share_models_data_sets_names_and_deletions(store):
    with serve(store=store) as one, serve(store=store) as other:
        first, second = (one.ok("/cluster", PAIRS, k=k, name="live") for k in (1, 2))
        assert other.ok("/models/live/predict", PAIRS)["model_id"] == second["model_id"]
        assert (
            checked(one.put(f"/models/{first['model_id']}/name", json={"name": "live"}))["name"]
            == "live"
        )
        assert one.get("/models/live").json()["model_id"] == first["model_id"]
        wait_for(lambda: other.ok("/models/live/predict", PAIRS)["model_id"] == first["model_id"])
        one.delete(f"/models/{first['model_id']}")
        wait_for(lambda: other.get(f"/models/{first['model_id']}").status_code == 404)
        for data, options in (
            ("x;y\n1,5;2\n3,5;4\n9;9\n", {"decimal": "comma"}),
            (PAIRS, {"columns": ["a", "b"], "index": list("wxyz")}),
        ):
            key = one.ok("/datasets", data, **options)["dataset_id"]
            assert timeless(other.ok("/cluster", dataset=key, k=2)) == timeless(
                one.ok("/cluster", dataset=key, k=2)
            )


def test_a_full_store_drops_nothing_and_still_answers(store):
    with serve(store=store, store_max_bytes=4000) as api:
        fits = [api.ok("/cluster", PAIRS, k=2) for _ in range(8)]
        assert (fits[-1]["model_id"], fits[-1]["labels"], codes(fits[-1])) == (
            None,
            [0, 0, 1, 1],
            ["store_full"],
        )
        api.refused("/datasets", PAIRS * 500, 507)
        assert api.predict(fits[0], PAIRS)["labels"] == [0, 0, 1, 1]
        api.delete(f"/models/{fits[0]['model_id']}")
        assert api.ok("/cluster", PAIRS, k=2)["model_id"]


def fill(api, headers, **options):
    """Fit until the store keeps no more, and count the fits that it kept."""
    for count in range(200):
        response = api.post("/cluster?k=2", json={"data": PAIRS} | options, headers=headers)
        if response.status_code == 507 or checked(response)["model_id"] is None:
            return count
    raise AssertionError("the store never filled")


def test_room_is_kept_for_named_models_and_for_every_team(store):
    red, blue = ({"authorization": f"Bearer {key}"} for key in ("r", "b"))
    with serve(store=store, store_max_bytes=40_000, api_keys="red:r,blue:b") as api:
        unnamed = fill(api, headers=red)
        keyed = api.post("/cluster?k=2&name=a", json=PAIRS, headers=red | {"idempotency-key": "a"})
        assert checked(keyed)["model_id"]
        assert 0.15 * unnamed < fill(api, headers=red, name="a") < unnamed / 3
        assert fill(api, headers=blue) > unnamed / 4
        assert fill(api, headers=blue, name="a") > 0
        api.headers.update(red)
        assert (
            38_000
            < wait_for(lambda: (used := gauge(api, "store_bytes")) > 38_000 and used)
            <= 40_000
        )


def test_jobs_leave_the_room_that_is_kept_for_names_and_for_other_teams(store):
    red, blue = ({"authorization": f"Bearer {key}"} for key in ("r", "b"))
    rows = npy(blobs(1500, 2, 2)[0])
    with serve(store=store, store_max_bytes=100_000, api_keys="red:r,blue:b") as api:

        def keyed(url, count):
            headers = (red | {"idempotency-key": f"{url} {n}"} for n in range(count))
            return {api.post(url, content=rows, headers=one).status_code for one in headers}

        assert keyed("/cluster?k=2&name=a", 25) == {200, 507}
        assert keyed("/cluster?nonsense=1", 120) == {422}
        assert fill(api, headers=red, name="a") > 3
        assert fill(api, headers=blue, name="a") > 14


def test_a_released_store_on_a_nearly_full_disk_reuses_what_is_deleted(tmp_path, monkeypatch):
    file = tmp_path / "store/kindred.sqlite"
    file.parent.mkdir()
    shutil.copy(FIXTURES / "v1-store.sqlite", file)
    with closing(sqlite3.connect(file)) as old:
        old.executescript("CREATE TABLE gone AS SELECT zeroblob(30000000); DROP TABLE gone")
    usage = shutil.disk_usage(tmp_path)

    def on_a_small_disk(_):
        used = sum(part.stat().st_size for part in file.parent.iterdir())
        return usage._replace(free=38_000_000 - used)

    monkeypatch.setattr(shutil, "disk_usage", on_a_small_disk)
    with serve(store=str(tmp_path)) as api:
        assert api.ok("/outliers", npy(blobs(25_000, 20, 3)[0]), k=3, name="n")["model_id"]
        assert file.stat().st_size < 20_000_000


def test_deleting_works_on_a_disk_that_takes_no_more(tmp_path):
    with serving(store=tmp_path) as server:
        psutil.Process(server.process.pid).rlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))
        models = faults.fit_until_stopped(server, 0, 500)
        assert {server.send("DELETE", f"/models/{key}")[0] for key in models} == {204}
        assert len(faults.fit_until_stopped(server, 0, 500)) > 0.8 * len(models) > 2


@pytest.mark.parametrize("released", [False, True])
def test_what_is_deleted_leaves_the_files(tmp_path, released):
    def files():
        return b"".join(file.read_bytes() for file in (tmp_path / "store").glob("kindred*"))

    if released:
        (tmp_path / "store").mkdir()
        shutil.copy(FIXTURES / "v1-store.sqlite", tmp_path / "store/kindred.sqlite")
    rows = "name,x\n" + "".join(f"confidential-{row},{row % 97}\n" for row in range(150_000))
    with serving(store=tmp_path) as server:
        keys = [
            server.json("/datasets", part.encode())["dataset_id"]
            for part in (rows, rows[: rows.index("\n", 99)])
        ]
        kept = server.json("/cluster", npy(blobs(50, 2, 2)[0]), k=2)["model_id"]
        assert b"confidential" in files()
        for key in keys:
            server.send("DELETE", f"/datasets/{key}")
        wait_for(lambda: b"confidential" not in files() and len(files()) < 800_000, 30)
        assert server.send("GET", f"/models/{kept}")[0] == 200


def test_a_long_reader_does_not_keep_commits_from_the_disk(tmp_path, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.append(file.name), fsync(file)))
    with (
        closing(Store(str(tmp_path), 10**6, (), 60)) as store,
        closing(sqlite3.connect(tmp_path / "store/kindred.sqlite")) as reader,
    ):
        reader.executescript("BEGIN; SELECT * FROM kindred_jobs")
        store.start_upkeep(pytest.fail)
        wait_for(lambda: synced)
        synced.clear()
        store.jobs.add("", None, None)
        assert wait_for(lambda: synced)[0].endswith("-wal")


def test_a_checkpoint_waits_for_the_writer_of_another_process(tmp_path):
    with closing(connect(str(tmp_path))) as one, closing(connect(str(tmp_path))) as other:
        one.upgrade()
        with ThreadPoolExecutor(1) as pool:
            with one.write():
                checkpoint = pool.submit(other.flush)
                assert not wait([checkpoint], 0.3).done
            checkpoint.result()


def test_a_live_store_is_backed_up_and_restored(store, tmp_path):
    def kindred(location, *arguments):
        command = [Path(sys.executable).with_name("kindred"), *arguments]
        environment = os.environ | {"KINDRED_STORE": str(location)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    copy, rows = tmp_path / "backup", blobs(30_000, 8, 3)[0]
    with serving(store=tmp_path / "live") as live, ThreadPoolExecutor(1) as pool:
        live.post("/classify", npy(rows), k=1, target=0, name="n")
        live.post("/models/n/update", npy(rows[:5] + 1), name="n")
        wanted = live.json("/models/n/predict", npy(rows[:9] + 1))
        busy = pool.submit(faults.fit_until_stopped, live, 0, 2000)
        assert "Copied" in kindred(tmp_path / "live", "backup", copy).stdout
        live.process.kill()
        busy.result()
    assert "no store" in kindred(store, "restore", tmp_path / "nowhere").stderr
    assert kindred(store, "restore", copy).returncode == 0
    assert "not empty" in kindred(store, "restore", copy).stderr
    assert kindred(store, "backup", tmp_path / "again").returncode == 0
    for location in (store, tmp_path / "again"):
        with serve(store=str(location)) as api:
            assert api.ok("/models/n/predict", npy(rows[:9] + 1)) == wanted
            for model in checked(api.get("/models?limit=20"))["models"]:
                checked(api.get(f"/models/{model['model_id']}"))


def test_a_backup_that_fails_leaves_nothing_to_restore(tmp_path, monkeypatch):
    with serve(store=str(tmp_path / "live")) as api:
        api.ok("/cluster", PAIRS, k=2)
    monkeypatch.setattr(backup, "_ROWS_AT_ONCE", "spoilt")
    with pytest.raises(TypeError):
        backup.copy_store(str(tmp_path / "live"), str(tmp_path / "copy"))
    with pytest.raises(ValueError, match="no store"):
        backup.copy_store(str(tmp_path / "copy"), str(tmp_path / "restored"))


def test_a_backup_that_cannot_be_written_to_is_restored_untouched(tmp_path, monkeypatch):
    with serve(store=str(tmp_path / "a copy")) as api:
        api.ok("/cluster", PAIRS, k=2, name="n")
    folder = tmp_path / "a copy/store"
    before = folder.stat().st_ctime_ns, {file: file.read_bytes() for file in folder.iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # as on a read-only mount, even for root
        assert backup.copy_store(str(folder.parent), str(tmp_path / "restored")) == 1
    assert before == (folder.stat().st_ctime_ns, {f: f.read_bytes() for f in folder.iterdir()})
    with serve(store=str(tmp_path / "restored")) as api:
        assert api.ok("/models/n/predict", PAIRS)["labels"] == [0, 0, 1, 1]


def test_expiry_frees_room_and_naming_prevents_it(store):
    with serve(store=store, ttl_seconds=1, store_max_bytes=4000) as api:
        kept = api.ok("/cluster", PAIRS, k=2)["model_id"]
        assert checked(api.put(f"/models/{kept}/name", json={"name": "kept"}))["expires_at"] is None
        wait_for(lambda: api.ok("/cluster", PAIRS, k=2)["model_id"] is None)
        wait_for(lambda: api.ok("/cluster", PAIRS, k=2)["model_id"])
        assert api.get(f"/models/{kept}").is_success


def test_models_pushed_out_of_memory_come_back(tmp_path):
    data, _ = blobs(10_000, 16, 5)
    with serve(store=str(tmp_path), memory_bytes=64 << 20) as api:
        first = api.ok("/outliers", npy(data), k=10)
        before = api.predict(first, data[:50] + 1)
        for shift in range(1, 6):
            api.ok("/outliers", npy(data + shift), k=10)
        assert api.predict(first, data[:50] + 1) == before


def test_a_damaged_model_harms_no_other_and_the_folder_is_private(tmp_path):
    with serve(store=str(tmp_path)) as api:
        harmed, whole = (api.ok("/cluster", PAIRS, k=2) for _ in range(2))
    folder = tmp_path / "store"
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir())} == {
        0
    }
    with closing(sqlite3.connect(folder / "kindred.sqlite")) as database, database:
        database.execute(
            "UPDATE kindred_parts SET content = substr(content, 1, 99) WHERE id = ?",
            [harmed["model_id"]],
        )
    with serve(store=str(tmp_path)) as api:
        assert "damaged" in problem(api.get(f"/models/{harmed['model_id']}"), 400)
        assert api.predict(whole, PAIRS)["labels"] == whole["labels"]
        assert api.delete(f"/models/{harmed['model_id']}").status_code == 204
