"""`Run`: one NONMEM run, read as far as its files allow."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

import pandas as pd

from pkvpc.display import Displayed
from pkvpc.errors import REFUSALS, DataError, InputError
from pkvpc.formatting import capitalised, listed
from pkvpc.model.model import Model, build_model
from pkvpc.model.parameter import Parameter, unlabelled
from pkvpc.nonmem.control import ControlStream, Problem
from pkvpc.nonmem.dataset import Dataset, read_dataset
from pkvpc.nonmem.estimation import skips_prior
from pkvpc.nonmem.inputs import Item, read_inputs
from pkvpc.nonmem.listing import Listing, ListingProblem, read_listing
from pkvpc.nonmem.listing.values import Maker
from pkvpc.nonmem.structure import has_prior, uses_predpp
from pkvpc.nonmem.table_spec import read_table_specs
from pkvpc.run.chains import joined
from pkvpc.run.control_stream import ControlStreamVersions, read_streams
from pkvpc.run.endpoints import Endpoint, find_endpoints
from pkvpc.run.files import RunFiles, chains_in, find_data, find_moved_data, find_run
from pkvpc.run.fit import Fit, read_fit
from pkvpc.run.frem import holds_covariate
from pkvpc.run.memo import Memo
from pkvpc.run.output_tables import OutputTables, read_output_tables, stale_ext
from pkvpc.run.records import MismatchError, check_counts, joined_records, records_from_tables
from pkvpc.settings.load import load_settings, settings_files
from pkvpc.settings.schema import Settings

_NO_ESTIMATES = {
    "incomplete": ("is incomplete: it was interrupted or is still going", "Wait, or run it again."),
    "crashed": ("stopped with an error", "Mend what NONMEM's message names, and run it again."),
    "not run": ("has no listing", "Run the control stream with NONMEM."),
    "simulation": ("is a simulation", "Report on the run that estimated the parameters."),
}


@dataclass(frozen=True, eq=False)
class Run(Displayed):
    """A NONMEM run: its control stream, data set and output, checked against each other.

    Make one with `load`. If the files cannot give an attribute, such as `records` without a data
    set, using it raises a `PkvpcError` that says why. The other attributes still work.

    Attributes
    ----------
    files
        The paths of the control stream and the listing, and the folder of the output.
    settings
        The settings that apply to this run, from the settings files and the arguments of `load`.
    listing
        The parsed listing, or None if there is none.
    fit
        The run's status and results, such as `fit.ofv` and the table `fit.estimates`.
    chains
        For a folder of Bayesian chains, the run of each chain that is used. The listing and the
        tables are those of the first.
    """

    files: RunFiles
    settings: Settings = field(repr=False)
    listing: Listing | None = field(repr=False)
    streams: ControlStreamVersions = field(repr=False)
    fit: Fit = field(repr=False)
    # The arguments `data`, `config` and `settings` of `load`.
    moved_data: Path | None = field(repr=False)
    config: Path | None = field(repr=False)
    overrides: Mapping[str, object] = field(repr=False)
    # The run as it was written, if this one restates its code; see `pkvpc.run.normal_density`.
    original: "Run | None" = field(default=None, repr=False)
    chains: tuple["Run", ...] = field(default=(), repr=False)

    @cached_property
    def memo(self) -> Memo:
        """The results that pkvpc has computed from this run, kept so that each is computed once."""
        return Memo()

    @property
    def name(self) -> str:
        """The run's name, which is usually that of its control stream without the suffix."""
        return self.files.name

    @property
    def title(self) -> str:
        """The name for use in a sentence: ``run 106``, or ``run001`` if it starts with "run"."""
        return self.name if self.name.lower().startswith("run") else f"run {self.name}"

    @property
    def heading(self) -> str:
        """The `title` as it stands alone: ``Run 106``, but ``run001`` as it is spelt."""
        return self.title if self.title == self.name else capitalised(self.title)

    @property
    def made_by(self) -> Maker:
        """The program that wrote the output: "NONMEM", or "pkvpc" for a fit by `pkvpc.fit`."""
        return self.fit.made_by

    @property
    def settings_files(self) -> tuple[Path, ...]:
        return settings_files(self.files.folder, self.config)

    @property
    def control(self) -> ControlStream:
        """The parsed control stream. If the file was edited after the run, the listing's copy."""
        if self.streams.ran is None:
            raise InputError(
                "There is no control stream, and the listing holds no copy of it.",
                remedy="Put the control stream beside the listing, under the same name.",
                file=self.files.listing,
            )
        return self.streams.ran

    @property
    def problem(self) -> Problem:
        """The ``$PROBLEM`` of the control stream whose results are reported."""
        return self.control.problems[: self.fit.problem][-1]

    @property
    def data_problem(self) -> Problem:
        """The problem whose ``$INPUT`` and ``$DATA`` records supply the data of `problem`."""
        return self.streams.data_problem(self.fit.problem) or self.problem

    @property
    def counts(self) -> ListingProblem | None:
        """The listing's description of `problem`, with its numbers of records and subjects."""
        problems = self.listing.problems if self.listing else ()
        return next((p for p in problems if p.number == self.fit.problem), None)

    @property
    def simulates(self) -> bool:
        """Whether NONMEM replaced the data set's DV by simulated values."""
        return self.streams.ran is not None and self.problem.first("SIMULATION") is not None

    @property
    def has_prior(self) -> bool:
        """Whether the OFV includes the penalty of a prior, and so is not −2 log-likelihood."""
        is_known = self.streams.ran is not None
        return is_known and has_prior(self.problem) and not skips_prior(self.problem)

    @property
    def is_mixture(self) -> bool:
        """Whether the model has subpopulations."""
        return self.streams.ran is not None and self.control.problems[0].first("MIX") is not None

    @property
    def inputs(self) -> tuple[Item, ...]:
        """The data items in ``$INPUT``, without those that are dropped."""
        return tuple(item for item in read_inputs(self.data_problem) if not item.dropped)

    @property
    def data_items(self) -> tuple[str, ...]:
        """The names of the `inputs`."""
        return tuple(item.name for item in self.inputs)

    @property
    def synonyms(self) -> dict[str, str]:
        """For each data item written as ``DV=CONC``, its reserved name under its synonym."""
        return {item.synonym: item.name for item in self.inputs if item.synonym}

    @cached_property
    def model(self) -> Model:
        """The model that the control stream defines: its code, compartments and parameters."""
        return self.memo.unless_refused("model", self._read_model)

    @cached_property
    def declared(self) -> Mapping[str, Parameter]:
        """The model's parameters by name. If the model cannot be read, those in the output."""
        model = self.model_if_known
        if model is None:
            names = () if self.fit.estimates is None else self.fit.estimates.index
            return {name: unlabelled(name) for name in names}
        return {parameter.name: parameter for parameter in model.parameters}

    @property
    def why_no_estimates(self) -> DataError | None:
        """The error that says why the run has no final estimates, or None if it has them."""
        if self.fit.estimates is not None:
            return None
        state, remedy = _NO_ESTIMATES[self.fit.status]
        if self.fit.status == "crashed" and self.made_by == "pkvpc":  # an EM step, by its listing
            state, remedy = "did not converge", "Try other initial values, or a simpler model."
        return DataError(f"The run {state}, so there are no final estimates.", remedy=remedy)

    def require_estimates(self) -> pd.DataFrame:
        """Return the table of final estimates, or raise if the run has none."""
        if error := self.why_no_estimates:
            raise error
        return self.fit.estimates

    @property
    def thetas(self) -> list[float]:
        """The values of the THETAs: the final estimates, or else the initial values."""
        if self.fit.estimates is not None:
            return self.fit.estimates["estimate"].filter(like="THETA").tolist()
        initial = (each.initial for each in self.declared.values() if each.kind == "THETA")
        return [math.nan if value is None else value for value in initial]

    @cached_property
    def dataset(self) -> Dataset:
        """The data set as NM-TRAN reads it, checked against the counts in the listing."""
        return self.memo.unless_refused("dataset", self._read_dataset)

    @cached_property
    def records(self) -> pd.DataFrame:
        """A data frame with a row for each record that NONMEM read, after IGNORE and ACCEPT.

        Its columns are the data items, the `subject` number, EVID, MDV, the time after dose (TAD),
        and the columns of the output tables.
        """
        return self.memo.unless_refused("records", self._read_records)

    @property
    def records_if_known(self) -> pd.DataFrame | None:
        """The `records`, or None if the run's files cannot give them."""
        try:
            return self.records
        except REFUSALS:
            return None

    @cached_property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """The kinds of observation in the DV column."""
        model, records = self.model, self.records[~holds_covariate(self)]
        return find_endpoints(model, records, self.thetas, self.settings)

    @property
    def continuous_endpoints(self) -> tuple[Endpoint, ...]:
        """The `endpoints` for which Y is a prediction, and not a likelihood."""
        return tuple(endpoint for endpoint in self.endpoints if not endpoint.likelihood)

    @cached_property
    def tables(self) -> OutputTables:
        """The ``$TABLE`` files of the reported fit. An unfinished run or a simulation has none."""
        if self.streams.ran is None or self.fit.step is None or self.simulates or self.original:
            return OutputTables()
        if self.chains:
            return self.chains[0].tables
        items = read_inputs(self.data_problem)
        model = self.model_if_known
        variables = frozenset(() if model is None else model.graph.variables)
        specs = read_table_specs(
            self.problem,
            n_etas=len(self.fit.etas),
            variables=variables.union(*(item.names for item in items)),
        )
        return read_output_tables(
            specs, items=items, files=self.files, counts=self.counts, fit=self.fit
        )

    @cached_property
    def mismatches(self) -> tuple[str, ...]:
        """A sentence for each way in which the files do not belong together."""
        found = [*self.fit.mismatches]
        if self.streams.changes_results:
            found.append(self.streams.note)
        with suppress(*REFUSALS):
            found += self.tables.mismatches
        found += [error.brief for error in self._mismatch_errors]
        return tuple(dict.fromkeys(found))

    @property
    def conflict(self) -> InputError | None:
        """The error that says which files contradict each other, or None if none do.

        It is given only if the contradiction leaves in doubt which model, estimates or data are
        meant.
        """
        streams = self.streams
        own_values = streams.on_disk and not any(
            p.first("ESTIMATION") for p in streams.on_disk.problems
        )
        # The listing's copy stands in for an edited file only to report on the fit that it made.
        if streams.on_disk and (
            (streams.changes_results and self.fit.estimates is None)
            or (own_values and "initial values" in streams.edited)
        ):
            return InputError(
                f"The control stream's {listed(streams.edited)} changed after the run.",
                remedy="Run it again, or move either it or the listing away.",
                file=self.files.control,
            )
        if mismatch := stale_ext(self.files, self.fit):
            return InputError(mismatch, remedy="Run the model again, or move that file away.")
        return next(iter(self._mismatch_errors), None)

    @property
    def _mismatch_errors(self) -> list[MismatchError]:
        errors = []
        for read in (lambda: self.model, lambda: self.dataset, lambda: self.records):
            try:
                read()
            except REFUSALS as error:
                if isinstance(error, MismatchError):
                    errors.append(error)
        return errors

    @property
    def model_if_known(self) -> Model | None:
        """The `model`, or None without a control stream or if its code cannot be read."""
        try:
            return self.model
        except REFUSALS:
            return None

    def _read_model(self) -> Model:
        """Build the model, and check that it has the parameters that were estimated."""
        model, estimates = build_model(self.control, self.problem.number), self.fit.estimates
        if self.streams.compared or estimates is None:
            return model
        # Without the listing's copy, only the number of parameters can show an edit.
        own, fitted = (
            {name for name in names if re.fullmatch(r"THETA\d+|\w+\((\d+),\1\)", name)}
            for names in ([each.name for each in model.parameters], estimates.index)
        )
        if own - fitted or (fitted - own and not has_prior(self.problem)):
            raise MismatchError(
                f"The control stream and the estimates differ in {listed(sorted(own ^ fitted))}, "
                "so it is not the one that ran.",
                remedy="Restore the control stream that ran, or run this one.",
                file=self.control.file,
            )
        return model

    def _read_dataset(self) -> Dataset:
        return self._checked_dataset(self._data_file())

    def _checked_dataset(self, file: Path) -> Dataset:
        problem = self.data_problem
        earlier = self.control.problems[: problem.number - 1]
        n_records = self.counts.n_records if self.counts else None
        try:
            dataset = read_dataset(file, problem, earlier, n_records=n_records)
        except InputError as error:
            if not (self.streams.changes_results and error.file == file and error.line):
                raise
            raise MismatchError(
                "The control stream was edited after the run, and the data set does not fit the "
                f"listing's copy: {error.cause}",
                remedy="Give the version that ran with --data, or run the model again.",
                file=file,
                line=error.line,
            ) from error
        return check_counts(dataset, self.counts)

    def _read_records(self) -> pd.DataFrame:
        """Join the data set with the output tables, or use the tables alone if it is missing."""
        tables, predpp = self.tables.usable, uses_predpp(self.control.problems[0])
        try:
            dataset = self.dataset
            records = dataset.records
        except REFUSALS:
            dataset, records = None, records_from_tables(tables, counts=self.counts, predpp=predpp)
            if records is None:
                raise
        model = self.model_if_known
        return joined_records(records, tables, dataset=dataset, predpp=predpp, model=model)

    def _data_file(self) -> Path:
        problem = self.data_problem
        names = self.streams.data_names(problem)
        places = (find_data(name, self.files) for name in names)
        if found := self.moved_data or next(filter(None, places), None):
            return found
        # Only the listing's counts can show that a file found elsewhere is the one that ran.
        guesses = (find_moved_data(name, self.files) for name in names if self.counts)
        for guess in filter(None, guesses):
            with suppress(*REFUSALS):
                self._checked_dataset(guess)
                return guess
        raise (problem.first("DATA") or problem.records[0]).error(
            f"The data set {PureWindowsPath(names[0]).name} is not where $DATA says."
            if names
            else "The problem names no data set.",
            remedy="Give its path with --data.",
        )


RunLike = Run | Path | str


def as_run(run: RunLike) -> Run:
    """Return `run` if it is a `Run`, and otherwise load the run at that path."""
    return run if isinstance(run, Run) else load(run)


def load(
    run: Path | str,
    *,
    data: Path | str | None = None,
    config: Path | str | None = None,
    settings: Mapping[str, object] | None = None,
) -> Run:
    """Read the run at `run`: a folder, a control stream or a listing.

    A folder of Bayesian chains is one run.

    Parameters
    ----------
    data
        The data set, if it is no longer where ``$DATA`` says.
    config
        A settings file, which overrides any ``pkvpc.yml`` beside the run or above it.
    settings
        Settings that override the files, nested or with dotted keys: ``{"vpc.pi": 80}``.
    """
    files, config = find_run(run), Path(config).absolute() if config else None
    moved = Path(data).absolute() if data else None
    if moved and not moved.is_file():
        raise InputError("There is no such file.", remedy="Check the path of --data.", file=moved)

    def read(own: RunFiles, name: str) -> Run:
        listing = read_listing(own.listing) if own.listing else None
        streams = read_streams(own, listing)
        return Run(
            files=own,
            settings=load_settings(own.folder, run=name, config=config, overrides=settings),
            listing=listing,
            streams=streams,
            fit=read_fit(own, listing, streams.ran),
            moved_data=moved,
            config=config,
            overrides=dict(settings or {}),
        )

    if not files.chains:
        single = read(files, files.name)
        if single.fit.steps[-1:] and single.fit.steps[-1].method.code != "CHAIN":
            return single
        # The template of some chains, or the run that drew their initial values, stands for them.
        named = files.folder if files.folder.name == files.name else files.folder / files.name
        if not (files := chains_in(named) or files).chains:
            return single
    return joined(files.name, [read(each, files.name) for each in files.chains])


def run_before_fitting(
    files: RunFiles, control: ControlStream, problem_number: int, data: Path | None
) -> Run:
    """One problem of a control stream that is about to be fitted, as a run with no results yet.

    `files` are those of the folder in which it will run, and `data` is its data set. No settings
    file is read.
    """
    return Run(
        files=files,
        settings=Settings(),
        listing=None,
        streams=ControlStreamVersions(control, control, False, ()),
        fit=replace(read_fit(files, None, None), problem=problem_number),
        moved_data=data,
        config=None,
        overrides={},
    )
