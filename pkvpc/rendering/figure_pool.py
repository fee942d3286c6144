"""Draw figures in worker processes while the template continues, and cache their images."""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pkvpc.jobs import cache
from pkvpc.jobs.output import write_file
from pkvpc.rendering import drawing, points
from pkvpc.rendering.drawing import Images
from pkvpc.rendering.plot_pickling import pack, plot_key

if TYPE_CHECKING:
    from plotnine import ggplot

_FIGURES_PER_WORKER = 4  # starting a worker costs about as much as drawing this many


@dataclass(frozen=True)
class _FigureTask:
    """A figure to draw: the pickled plot, its cache key, and the path of its image."""

    packed: bytes
    key: str
    path: Path


class FigurePool:
    """Draws figures on up to ``jobs - 1`` worker processes, and in the caller during `finish`.

    With `vector`, each PNG image gets an SVG file of the same name beside it, for a PDF. With no
    `jobs`, nothing is drawn.
    """

    def __init__(self, jobs: int, *, vector: bool = False) -> None:
        self._jobs, self._vector = jobs, vector
        self._waiting: queue.SimpleQueue[_FigureTask | None] = queue.SimpleQueue()
        self._returned: queue.SimpleQueue[tuple[_FigureTask, Images | None]] = queue.SimpleQueue()
        self._workers: list[subprocess.Popen[bytes]] = []
        self._ordered = 0
        self._add_worker()  # it warms up while the template reads its run

    def add(self, plot: ggplot, path: Path) -> None:
        """Queue a plot, or take it from the cache. Its image is at `path` once `finish` returns."""
        if not self._jobs:
            return
        try:
            key = plot_key(plot)
        except (pickle.PicklingError, TypeError):  # it holds something that cannot leave here
            _save(drawing.draw_images(plot, vector=self._vector), path)
            return
        suffixes = [".png", ".svg"] if self._vector else [".png"]
        suffixes += [points.SUFFIX] if points.has_records(plot) else []
        cached = {suffix: cache.load(_image_key(key, suffix)) or b"" for suffix in suffixes}
        if all(cached.values()):
            _save(cached, path)
            return
        self._waiting.put(_FigureTask(pack(plot), key, path))
        self._ordered += 1
        if self._waiting.qsize() > _FIGURES_PER_WORKER * len(self._workers):
            self._add_worker()

    def finish(self, report: Callable[[int, int], None]) -> None:
        """Draw the remaining figures and stop the workers, calling ``report(done, total)``."""
        try:
            for done in range(self._ordered):
                report(done, self._ordered)
                task, images = self._next()
                # What a worker failed to draw is tried here, where an error has its traceback.
                images = images or drawing.draw_packed(task.packed, self._vector)
                for suffix, image in images.items():
                    cache.store(_image_key(task.key, suffix), image)
                _save(images, task.path)
        finally:
            self._ordered = 0
            while self._workers:
                (worker := self._workers.pop()).kill()
                worker.wait()
                self._waiting.put(None)
        cache.prune()

    def _next(self) -> tuple[_FigureTask, Images | None]:
        """Take a figure that a worker has drawn, or else a waiting one, which has no image yet."""
        while self._is_nearly_done() and "matplotlib.pyplot" not in sys.modules:
            with suppress(queue.Empty):
                return self._returned.get(timeout=0.1)
        with suppress(queue.Empty):
            if self._returned.empty() and (task := self._waiting.get_nowait()):
                return task, None
        return self._returned.get()

    def _is_nearly_done(self) -> bool:
        """Whether the workers will finish in about the time that this process takes to start."""
        alive = sum(worker.poll() is None for worker in self._workers)
        return self._waiting.qsize() < _FIGURES_PER_WORKER * alive

    def _add_worker(self) -> None:
        if len(self._workers) + 1 < self._jobs:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", drawing.__name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"MPLBACKEND": "agg", "OPENBLAS_NUM_THREADS": "1"},
            )
            self._workers.append(worker)
            threading.Thread(target=self._feed, args=[worker], daemon=True).start()

    def _feed(self, worker: subprocess.Popen[bytes]) -> None:
        """Send waiting figures to a worker, one at a time, until it fails or is stopped."""
        assert worker.stdin
        assert worker.stdout
        with suppress(EOFError, OSError, pickle.UnpicklingError), worker:
            pickle.load(worker.stdout)
            while task := self._waiting.get():
                images = None
                try:
                    pickle.dump((task.packed, self._vector), worker.stdin)
                    worker.stdin.flush()
                    images = pickle.load(worker.stdout)
                finally:
                    self._returned.put((task, images))


def _image_key(plot: str, suffix: str) -> str:
    return cache.content_key(plot.encode(), suffix.encode())


def _save(images: Images, path: Path) -> None:
    for suffix, image in images.items():
        write_file(path.with_suffix(suffix), image)
