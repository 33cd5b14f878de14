import resource
import sqlite3
import stat
from contextlib import closing

import psutil

from benchmarks import faults
from benchmarks.harness import serving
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
        api.refused("/cluster", PAIRS, 507, k=2, name="wanted")
        api.refused("/datasets", PAIRS * 500, 507)
        assert api.predict(fits[0], PAIRS)["labels"] == [0, 0, 1, 1]
        api.delete(f"/models/{fits[0]['model_id']}")
        assert api.ok("/cluster", PAIRS, k=2)["model_id"]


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
