"""`DataRun`: a data set before any fit, from a table alone or as a control stream reads it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from pkvpc.errors import REFUSALS, DataError, InputError, SettingsError
from pkvpc.formatting import plain
from pkvpc.model.model import Model
from pkvpc.nonmem.dataset import Dataset
from pkvpc.nonmem.dataset.by_header import HeadedData, read_by_header
from pkvpc.nonmem.dataset.unchecked import UncheckedData, read_unchecked
from pkvpc.nonmem.inputs import RESERVED
from pkvpc.run.control_stream import ControlStreamVersions
from pkvpc.run.data_endpoints import endpoints_of_data
from pkvpc.run.data_files import find_data_source, is_data_file
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.fit import read_fit
from pkvpc.run.records import joined_records
from pkvpc.run.run import Run, load
from pkvpc.settings.load import load_settings
from pkvpc.settings.schema import Settings

MAX_ADDL = 100_000


@dataclass(frozen=True, eq=False)
class DataRun(Run):
    """A run that has only its data, which may hold mistakes, and perhaps a model's code.

    All that describes a run's data, such as its covariates and samples, takes one of these too.

    Attributes
    ----------
    table
        The data as read by the file's header, or None if a control stream says how to read them.
    """

    table: HeadedData | None = field(default=None, repr=False)

    @cached_property
    def unchecked(self) -> UncheckedData:
        """The data set, with the fields that could not be read."""
        if self.table:
            return self.table.data
        problem = self.data_problem
        return read_unchecked(
            self._data_file(), problem, self.control.problems[: problem.number - 1]
        )

    @property
    def renamed(self) -> Mapping[str, str]:
        """For each item that a table's header lacks, the column that was taken for it."""
        return self.table.renamed if self.table else {}

    @property
    def title(self) -> str:
        return self.dataset.file.name

    @cached_property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """The kinds of observation: by the model's code if that can be read, else by the data."""
        with suppress(*REFUSALS):
            return super().endpoints
        return endpoints_of_data(
            self.records, self.settings, is_log=self.renamed.get("DV") == "LNDV"
        )

    @cached_property
    def ids(self) -> pd.Series:
        """Each subject's ID as text, in the file's own words, indexed by subject number."""
        subjects = self.records.groupby("subject")
        codes = subjects["ID" if "ID" in self.records else "subject"].first()
        words = self.settings.column("ID").categories
        return codes.map(lambda code: words.get(code) or plain(code)).astype(object)

    @cached_property
    def values(self) -> pd.DataFrame:
        """The `records`, with NaN where a field is null or could not be read."""
        absent = self.dataset.absent.drop(columns=["ID", "TIME", "EVID", "MDV"], errors="ignore")
        return self.records.mask(absent.reindex(columns=self.records.columns, fill_value=False))

    def _read_model(self) -> Model:
        if self.table:
            raise DataError("There is no model.", remedy="Give a control stream.")
        return super()._read_model()

    def _read_dataset(self) -> Dataset:
        return self.unchecked.dataset

    def _read_records(self) -> pd.DataFrame:
        dataset = self.dataset
        records, predpp = dataset.records, dataset.uses_predpp
        if "ADDL" in records:  # such a count is a finding, and too many doses to list
            records = records.assign(ADDL=records["ADDL"].mask(records["ADDL"] > MAX_ADDL, 0.0))
        return joined_records(
            records, (), dataset=dataset, predpp=predpp, model=self.model_if_known
        )


def load_data(
    source: Path | str,
    *,
    items: Mapping[str, str] | str | None = None,
    data: Path | str | None = None,
    config: Path | str | None = None,
    settings: Mapping[str, object] | None = None,
) -> DataRun:
    """Read a table of doses and samples, or the data set of a control stream.

    `items` names the columns of a table that hold NONMEM's items, as in ``"DV=CONC TIME=HOUR"``.
    The other arguments are those of `load`.
    """
    named = _named_items(items)
    if not is_data_file(Path(source)):
        if named:
            raise SettingsError(
                "`items` is for a table without a control stream.",
                remedy="Name the items in $INPUT, as in DV=CONC.",
            )
        return _of_control_stream(load(source, data=data, config=config, settings=settings))
    if data:
        raise SettingsError("There are two data sets.", remedy="Leave out --data.")
    files, config = find_data_source(Path(source)), Path(config).absolute() if config else None
    chosen = load_settings(files.folder, run=files.name, config=config, overrides=settings)
    table = read_by_header(Path(source).absolute(), named)
    return DataRun(
        files=files,
        settings=_with_categories(chosen, table.categories),
        listing=None,
        streams=ControlStreamVersions(table.control, None, False, ()),
        fit=read_fit(files, None, None),
        moved_data=None,
        config=config,
        overrides=dict(settings or {}),
        table=table,
    )


def _of_control_stream(run: Run) -> DataRun:
    """Read the data set as the control stream now describes it, whatever output is beside it."""
    control = run.streams.on_disk or run.control
    no_output = read_fit(replace(run.files, control=None, listing=None), None, None)
    file = run.moved_data
    if run.listing:  # its counts can vouch for a data set that is no longer where $DATA says
        with suppress(*REFUSALS):
            file = run.dataset.file
    found = DataRun(
        files=run.files,
        settings=run.settings,
        listing=None,
        streams=ControlStreamVersions(control, control, False, ()),
        fit=replace(no_output, problem=min(run.fit.problem, len(control.problems))),
        moved_data=file,
        config=run.config,
        overrides=run.overrides,
    )
    if "DV" not in found.dataset.records:
        raise InputError("$INPUT has no DV.", remedy="Name it, as in DV=CONC.", file=control.file)
    return found


def _named_items(items: Mapping[str, str] | str | None) -> dict[str, str]:
    """Read pairs such as ``DV=CONC``, in which the reserved name may stand on either side."""
    if isinstance(items, Mapping):
        pairs = [[str(key), str(value)] for key, value in items.items()]
    else:
        words = re.split(r"[\s,;]+", re.sub(r"\s*=\s*", "=", str(items or "")).strip())
        pairs = [word.split("=") for word in words if word]
    named = {}
    for pair in pairs:
        item, *column = sorted(
            (name.upper() for name in pair), key=lambda name: name not in RESERVED
        )
        if len(column) != 1 or item not in RESERVED:
            raise SettingsError(
                f"`{'='.join(pair)}` in `items` does not give the column of a NONMEM item.",
                remedy="Write it as in DV=CONC.",
            )
        named[item] = column[0]
    return named


def _with_categories(settings: Settings, categories: Mapping[str, dict[float, str]]) -> Settings:
    """Add the words that were replaced by codes to the data dictionary."""
    columns = {name.upper(): entry for name, entry in settings.columns.items()}
    for name, words in categories.items():
        columns[name] = settings.column(name).model_copy(update={"categories": words})
    return settings.model_copy(update={"columns": columns})
