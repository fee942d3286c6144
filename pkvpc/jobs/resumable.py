"""A long job's output folder, in which each finished task is kept at once.

A result is filed under the content of all its inputs, so a job that is run again finds those of
its own tasks and never those of another's.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pkvpc.errors import ToolError
from pkvpc.jobs.cache import content_key
from pkvpc.jobs.output import MANIFEST, check_folder, publish_folder, write_file
from pkvpc.jobs.progress import announce, progress
from pkvpc.jobs.workers import Shared, Task, Workers


class Job:
    """Work whose output goes to `folder`, as files called `names`; the first marks its kind.

    Without a folder, nothing is kept. The folder is checked here, before any work is done.
    """

    def __init__(self, folder: Path | None, names: list[str], workers: Workers) -> None:
        self.folder, self._workers = folder, workers
        if folder is None:
            return
        check_folder(folder, names)
        if (folder / MANIFEST).exists() and not (folder / names[0]).exists() and _has_files(folder):
            raise ToolError(
                "This folder holds other output of pkvpc, which would be replaced.",
                remedy="Choose a new output folder with `-o`.",
                file=folder,
            )

    def run(
        self,
        what: str,
        function: Callable[[Shared, Task], Any],
        shared: Shared,
        tasks: Iterable[Task],
        *,
        content: bytes,
    ) -> list[Any]:
        """`function(shared, task)` for each task in order, unless its result is already kept.

        `content` stands for `shared`. Tasks and results are values that JSON can hold.
        """
        tasks = list(tasks)
        common = content_key(function.__qualname__.encode(), content).encode()
        keys = [content_key(common, json.dumps(task).encode()) for task in tasks]
        done = dict(self._kept(keys))
        left = {key: task for key, task in zip(keys, tasks, strict=True) if key not in done}
        total = len(done) + len(left)
        if done:
            announce(f"{what}: {len(done):,} of {total:,} were already done.")
        with progress(what) as update:
            for key, result in self._workers.map(function, shared, left):
                text = json.dumps(result)
                if self.folder:
                    write_file(self._entry(key), text.encode())
                done[key] = json.loads(text)
                update(f"{what}: {len(done):,} of {total:,}", len(done) / total)
        return [done[key] for key in keys]

    def publish(self, files: Mapping[str, bytes]) -> None:
        """Make `files` the folder's content, in place of the earlier output."""
        assert self.folder
        publish_folder(self.folder, files)

    def _entry(self, key: str) -> Path:
        assert self.folder
        return self.folder / MANIFEST.parent / "done" / f"{key[:32]}.json"

    def _kept(self, keys: list[str]) -> Iterator[tuple[str, Any]]:
        for key in keys if self.folder else ():
            try:
                yield key, json.loads(self._entry(key).read_bytes())
            except (OSError, ValueError):
                continue


def _has_files(folder: Path) -> bool:
    return any(path.is_file() and not path.name.startswith(".") for path in folder.iterdir())
