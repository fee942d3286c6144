"""Use the cache to avoid running a template, or typesetting its report, when nothing changed."""

import io
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pkvpc.jobs import cache
from pkvpc.rendering.dependencies import Dependencies, checksum, software, unchanged


def execution_key(*recipe: object) -> str:
    """Hash a template's cells, its parameters, the settings and the software into a cache key."""
    return cache.content_key(software(), ascii(recipe).encode())


@dataclass(frozen=True)
class Execution:
    """The cached output of one execution of a template.

    `key` is a hash of its recipe (see `execution_key`) and of the files that the template read.
    """

    key: str

    @classmethod
    def recall(
        cls, recipe: str, *, output: Path, by_products: Iterable[Path], run: Path | None = None
    ) -> "Execution | None":
        """Find the last execution with the key `recipe`, if no file that it read has changed.

        The other arguments are those of `unchanged`.
        """
        stored = cache.load(recipe)
        if stored and unchanged(
            json.loads(stored), output=output, by_products=by_products, run=run
        ):
            return cls(cache.content_key(recipe.encode(), stored))
        return None

    @classmethod
    def keep(cls, recipe: str, dependencies: Dependencies, folder: Path) -> "Execution":
        """Cache the files that an execution wrote into `folder`, and the list of what it read."""
        stored = json.dumps(dependencies).encode()
        execution = cls(cache.content_key(recipe.encode(), stored))
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for path in filter(Path.is_file, folder.rglob("*")):
                archive.writestr(path.relative_to(folder).as_posix(), path.read_bytes())
        cache.store(execution.key, packed.getvalue())
        cache.store(recipe, stored)
        return execution

    def restore(self, folder: Path) -> bool:
        """Unpack the cached files into `folder`, and return whether the cache still had them."""
        if packed := cache.load(self.key):
            zipfile.ZipFile(io.BytesIO(packed)).extractall(folder)
        return packed is not None


@dataclass(frozen=True)
class Publication:
    """A record of the files that were written to `output`, to tell whether they are up to date.

    `shape` identifies all else that affects the documents, such as the formats, the analyst's text
    and the logo.
    """

    output: Path
    shape: object

    def is_current(self, execution: Execution, published: Iterable[str]) -> bool:
        """Whether the `published` files are unchanged since they were made from this execution."""
        stored = cache.load(self._key(execution))
        if stored is None:
            return False
        return json.loads(stored) == {name: checksum(self.output / name) for name in published}

    def keep(self, execution: Execution, files: Mapping[str, Path]) -> None:
        """Record the checksums of the files that were made from this execution."""
        checksums = {name: checksum(path) for name, path in files.items()}
        cache.store(self._key(execution), json.dumps(checksums).encode())

    def _key(self, execution: Execution) -> str:
        date = os.environ.get("SOURCE_DATE_EPOCH")
        parts = [execution.key, self.output.resolve(), self.shape, date]
        return cache.content_key(ascii(parts).encode())
