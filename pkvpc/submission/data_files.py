"""Gather the data files of a package, each once, and write them as data sets."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pkvpc.rendering.dependencies import checksum
from pkvpc.settings.schema import Settings
from pkvpc.submission.contents import DATASETS
from pkvpc.submission.datasets import DataSet, Reading, nonmem_data_set, table_data_set
from pkvpc.submission.staging import StagedFile, Staging
from pkvpc.submission.transport import in_ascii, unused_name


@dataclass(eq=False)
class DataFile:
    """A data file: the `name` of its data set, the package's `copy`, and who reads it."""

    name: str
    original: Path
    copy: StagedFile
    readings: list[Reading] = field(default_factory=list)
    make: Callable[..., DataSet] | None = None

    @property
    def place(self) -> str:
        """Its path in the working folder."""
        return self.copy.places[0]


@dataclass
class DataFiles:
    """The data files by checksum, so that the copies in several runs' folders count as one."""

    staging: Staging
    files: dict[str | None, DataFile] = field(default_factory=dict)

    def add_reading(self, reading: Reading) -> DataFile:
        """Add the data file of one problem of a run."""
        found = self._add(reading.dataset.file, "NONMEM")
        found.readings.append(reading)
        return found

    def add_table(
        self, path: Path, label: str, keys: Sequence[str], settings: Settings
    ) -> DataFile:
        """Add a table that pkvpc reads, whose header has one of the `keys`."""
        found = self._add(path, "pkvpc")
        found.make = partial(table_data_set, label=label, keys=keys, settings=settings)
        return found

    def write(self) -> Iterator[tuple[DataFile, DataSet]]:
        """Write each as a transport file and as CSV, from the package's copy of it."""
        for each in self.files.values():
            make = partial(nonmem_data_set, readings=each.readings) if each.readings else each.make
            assert make
            data_set = make(each.name, self.staging.path(each.copy), shown=each.original)
            about = f"Data set {each.name.upper()}, whole"
            files = [
                self.staging.new(f"{each.name}.{suffix}", f"{about}, as {kind}", folder=DATASETS)
                for suffix, kind in (("xpt", "SAS transport version 5"), ("csv", "CSV"))
            ]
            data_set.write_transport(self.staging.path(files[0]))
            self.staging.path(files[1]).write_bytes(data_set.csv())
            yield each, data_set

    def _add(self, path: Path, reader: str) -> DataFile:
        if (digest := checksum(path)) not in self.files:
            stem = re.sub("[^a-z0-9]", "", in_ascii(path.name.partition(".")[0]).lower())
            taken = {each.name for each in self.files.values()}
            taken |= {Path(name).stem for name in self.staging.files}
            name = unused_name(stem if stem[:1].isalpha() else f"data{stem}", taken)
            copy = self.staging.new(
                f"{name}-input.txt",
                f"Data set {name.upper()}, as the file that {reader} reads ({path.name})",
                folder=DATASETS,
                places=[f"datasets/{name}-input.txt"],
            )
            self.staging.edited(path, copy, self.staging.as_program)
            self.files[digest] = DataFile(name, path, copy)
        return self.files[digest]
