"""Finding the simulations that NONMEM or PsN made of a run's final model, for use in a VPC."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pkvpc.errors import REFUSALS, InputError, PkvpcError
from pkvpc.jobs.one_look import one_look
from pkvpc.nonmem.control import ControlStream, Problem, read_control
from pkvpc.nonmem.listing import Listing, read_listing
from pkvpc.nonmem.psn import is_vpc_folder, read_vpc_folder
from pkvpc.nonmem.table_spec import read_table_specs
from pkvpc.nonmem.tables import TableSource, read_rows
from pkvpc.nonmem.tables.matching import match_replicates
from pkvpc.nonmem.tables.replicates import Replicates
from pkvpc.run import simulation_checks as checks
from pkvpc.run.control_stream import read_streams
from pkvpc.run.files import RunFiles, find_output, find_run
from pkvpc.run.folders import Folder, entries
from pkvpc.run.run import Run

_MAX_REASONS = 5
_HOW_TO_SIMULATE = (
    "Run PsN's `vpc -samples=1000 -predcorr` in the run's folder, or a copy of the model with the "
    "final estimates, `$SIMULATION (1) ONLYSIM NSUB=1000` and a $TABLE of ID, TIME, MDV, DV and "
    "PRED. Name simulations from elsewhere with `--sim`."
)


@dataclass(frozen=True, eq=False)
class NonmemSimulations:
    """Replicates of a run's records that NONMEM simulated.

    Attributes
    ----------
    origin
        Their source, as words that complete "the replicates were".
    n_requested
        The number of replicates that ``$SIMULATION`` requested, or 0 if that is unknown.
    """

    replicates: Replicates
    origin: str
    n_requested: int = 0


def given_simulations(run: Run, path: Path) -> NonmemSimulations:
    """Read simulations from a table or a PsN folder that the user names.

    They must match the run's records, but the model that made them is not checked.
    """
    folder = read_vpc_folder(path)
    replicates = _matched(run, folder.tables if folder else (TableSource(path),))
    return NonmemSimulations(replicates, f"read from {path.resolve().name}, as given")


@one_look()
def find_simulations(run: Run) -> NonmemSimulations:
    """Find the largest set of simulations of the run's model, data and final estimates.

    It may be in a ``$SIMULATION`` problem of the run, a PsN vpc folder, or another run in the same
    folder. If there is none, the error says why each candidate was rejected.
    """
    checks.require_final_values(run)
    found: list[NonmemSimulations] = []
    rejected: list[tuple[str, PkvpcError]] = []
    for name, read in dict(_candidates(run)).items():
        try:
            found.append(read())
        except REFUSALS as error:
            rejected.append((name, error))
    if found:
        return max(found, key=lambda simulations: simulations.n_requested)
    # Another model's simulations are the least likely to be the ones that the user expects.
    rejected.sort(key=lambda pair: pair[1].cause == checks.OTHER_MODEL)
    reasons = [f"{name} cannot be used. {_why(error)}" for name, error in rejected[:_MAX_REASONS]]
    if len(rejected) > _MAX_REASONS:
        reasons.append(f"Nor can {len(rejected) - _MAX_REASONS} more.")
    raise InputError(
        " ".join(["There are no simulations of this run's final model beside it.", *reasons]),
        remedy=_HOW_TO_SIMULATE,
    )


def _why(error: PkvpcError) -> str:
    place = f" ({error.file.name}, line {error.line})" if error.file and error.line else ""
    return f"{error.cause.rstrip('.')}{place}."


def _candidates(run: Run) -> Iterator[tuple[str, Callable[[], NonmemSimulations]]]:
    """Yield a name for each possible source of simulations, with a function that reads it."""
    for problem in _simulating(run.control):
        name = f"Problem {problem.number} of this run"
        yield name, partial(_tabled, run, run.files, run.listing, run.control, problem)
    for folder in dict.fromkeys(run.files.folders):
        for path in filter(is_vpc_folder, entries(folder)):
            yield f"The PsN folder {path.name}", partial(_from_psn, run, path)
        others = [path for path in Folder(folder).controls() if path != run.files.control]
        simulating = {path: names for path in others if (names := _table_names(path)) is not None}
        for path, names in simulating.items():
            shared = any(names & theirs for other, theirs in simulating.items() if other != path)
            yield f"The run {path.name}", partial(_from_other_run, run, path, shared)


def _simulating(control: ControlStream) -> list[Problem]:
    return [
        problem
        for problem in control.problems
        if (record := problem.first("SIMULATION")) and not record.option("OMITTED")
    ]


def _table_names(path: Path) -> set[str] | None:
    """Name the tables of a control stream's simulations; None if it does not simulate."""
    try:
        control = read_control(path)
    except REFUSALS:
        return None
    if not (problems := _simulating(control)):
        return None
    return {spec.file for problem in problems for spec in read_table_specs(problem, n_etas=0)}


def _from_psn(run: Run, path: Path) -> NonmemSimulations:
    folder = read_vpc_folder(path)
    assert folder
    problems = [(c, problem) for c in folder.controls() for problem in _simulating(c)]
    if not problems:
        raise checks.rejection("It holds no control stream by which to tell what was simulated.")
    for control, problem in problems:
        checks.same_model(run, control, problem, folder=path / "m1")
        checks.same_values(run, problem)
    if folder.original:
        checks.same_observations(run, read_rows(_named(run, folder.original)))
    origin = f"simulated by NONMEM through PsN ({path.name})"
    count = sum(checks.subproblems(problem) for _, problem in problems)
    return NonmemSimulations(_matched(run, folder.tables), origin, count)


def _from_other_run(run: Run, path: Path, shares_table: bool) -> NonmemSimulations:
    files = find_run(path)
    listing = read_listing(files.listing) if files.listing else None
    control = read_streams(files, listing).ran
    if not (control and (problems := _simulating(control))):
        raise checks.rejection("Its listing shows that it last ran without $SIMULATION.")
    found = _tabled(run, files, listing, control, problems[-1])
    if shares_table and not ("PRED" in found.replicates.first and "PRED" in run.records):
        raise checks.rejection("Another simulation run writes a table of the same name.")
    return found


def _tabled(
    run: Run, files: RunFiles, listing: Listing | None, control: ControlStream, problem: Problem
) -> NonmemSimulations:
    """Check that a ``$SIMULATION`` problem simulates the run's final model, and read its table."""
    checks.same_model(run, control, problem, folder=control.file.parent)
    checks.same_values(run, problem)
    if listing and not any(p.number == problem.number and p.simulates for p in listing.problems):
        raise checks.rejection("Its listing shows that NONMEM did not get to the simulation.")
    dv = {name for item in run.inputs if item.name == "DV" for name in item.names}
    variables = frozenset([*run.model.graph.variables, *run.data_items])
    specs = read_table_specs(problem, n_etas=len(run.fit.etas), variables=variables)
    specs = tuple(s for s in specs if s.rows == "all" and {"DV", *dv} & set(s.columns))
    if not specs:
        raise checks.rejection("It has no $TABLE with DV on every record.")
    for spec in sorted(specs, key=lambda s: ("ID" not in s.columns, "PRED" not in s.columns)):
        if path := find_output(spec.file, files):
            checks.not_refitted_since(problem, path)
            source = TableSource(path, names=None if spec.labelled else spec.columns)
            values = "" if run.fit.estimates is not None else " from the control stream's values"
            origin = f"simulated by NONMEM{values} ({path.name})"
            return NonmemSimulations(_matched(run, (source,)), origin, checks.subproblems(problem))
    raise checks.rejection(f"Its table {Path(specs[0].file).name} is missing.")


def _named(run: Run, source: TableSource) -> TableSource:
    """Return `source` set up to read the run's ``$INPUT`` synonyms as their reserved names."""
    return replace(source, synonyms=tuple(run.synonyms.items()))


def _matched(run: Run, sources: tuple[TableSource, ...]) -> Replicates:
    """Match the rows of simulated tables with the run's records."""
    items = [name for name in run.data_items if name != "DV"]
    # Without the data set, a FIRSTONLY table leaves a column unknown on most records.
    unknown = [name for name in items if name in run.records and run.records[name].isna().any()]
    records = run.records.drop(columns=unknown)
    return match_replicates(records, [_named(run, source) for source in sources], also=items)
