"""One page of metrics for the processes of `uvicorn --workers`, any of which may get the scrape.

Each leaves its latest figures in a folder. They are shown side by side, under a `worker` label, since
a sum would fall whenever a worker is replaced.
"""

import hashlib
import multiprocessing
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector


class WorkerMetrics:
    def __init__(self, folder: Path) -> None:
        self._folder, self._own = folder, folder / f"{os.getpid()}.metrics"
        self._lock = threading.Lock()

    @classmethod
    def if_among_workers(cls) -> Self | None:
        if multiprocessing.parent_process() is None:
            return None
        # The workers inherit this secret, so no other program can know the folder's name in advance.
        family = hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:16]
        parent = os.devnull  # Where nothing can be written, a worker shows its own figures alone.
        with suppress(OSError):
            parent = tempfile.gettempdir()
        return cls(Path(parent, f"kindred-metrics-{family}"))

    def publish(self, own: bytes) -> None:
        with self._lock, suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            draft = self._own.with_suffix(".draft")
            draft.write_bytes(own)
            draft.replace(self._own)

    def of_all(self, own: bytes) -> bytes:
        """Publish first, so that no other worker can later show older figures of this one."""
        self.publish(own)
        pages = {}
        for file in self._folder.glob("*.metrics"):
            with suppress(FileNotFoundError):
                if psutil.pid_exists(int(file.stem)):
                    pages[file.stem] = file.read_bytes()
                else:
                    file.unlink()
        return generate_latest(_Merged(pages | {self._own.stem: own}))

    def close(self) -> None:
        with suppress(OSError):
            self._own.unlink()
            self._folder.rmdir()


class _Merged(Collector):
    def __init__(self, pages: dict[str, bytes]) -> None:
        self._pages = pages

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for worker, page in sorted(self._pages.items()):
            for own in text_string_to_metric_families(page.decode()):
                family = families.setdefault(
                    own.name, Metric(own.name, own.documentation, own.type)
                )
                family.samples += [
                    sample._replace(labels=sample.labels | {"worker": worker})
                    for sample in own.samples
                ]
        yield from families.values()
