"""Running each problem of a control stream, and writing NONMEM's output files to a folder."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pkvpc.engine.compiler.statements import assigned
from pkvpc.engine.engine import Engine
from pkvpc.errors import UnsupportedError
from pkvpc.estimation.fitting.file_names import SelfContainedStream
from pkvpc.estimation.fitting.optimisers import IterationCallback
from pkvpc.estimation.fitting.parameter_space import space_of
from pkvpc.estimation.fitting.plan import FitPlan, read_plan
from pkvpc.estimation.fitting.results import final_evaluation, written_step
from pkvpc.estimation.fitting.simulated import subproblems
from pkvpc.estimation.fitting.steps import NotConverged, run_steps
from pkvpc.estimation.fitting.table_columns import TableColumns
from pkvpc.estimation.fitting.tables import TableRequest, needed_columns, read_tables
from pkvpc.estimation.method import read_method
from pkvpc.formatting import listed
from pkvpc.jobs.progress import announce
from pkvpc.nonmem.control import Problem, last_option
from pkvpc.nonmem.dataset.spec import data_name, last_reader
from pkvpc.nonmem.estimation import estimation_options, skips_prior
from pkvpc.nonmem.parameters import suspected_decimal_commas
from pkvpc.nonmem.written.listing import listing_text
from pkvpc.nonmem.written.raw import raw_files
from pkvpc.nonmem.written.tables import TableLayout, table_layouts
from pkvpc.nonmem.written.values import WrittenProblem
from pkvpc.run.engine import engine_for
from pkvpc.run.files import RunFiles
from pkvpc.run.run import Run, run_before_fitting


@dataclass(frozen=True, eq=False)
class _CheckedProblem:
    """A problem that has passed every check and is ready to run.

    `source` is the number of the earlier problem whose estimates its ``$MSFI`` reads, if any.
    """

    run: Run
    engine: Engine
    plan: FitPlan
    tables: tuple[TableRequest, ...]
    layouts: tuple[TableLayout, ...]
    source: int | None


@dataclass
class _ProblemRunner:
    """Runs the problems in order, writes their tables to `folder` and remembers their estimates."""

    folder: Path
    jobs: int | None
    watch: IterationCallback | None
    #: The estimates of each problem so far.
    finals: dict[int, Mapping[str, float]] = field(default_factory=dict)
    #: What the listing reports of each problem so far.
    problems: list[WrittenProblem] = field(default_factory=list)

    def solve(self, task: _CheckedProblem) -> None:
        """Run a problem's simulation and estimation steps, and add it to `problems`."""
        engine, plan, run = task.engine, task.plan, task.run
        written = WrittenProblem(
            number=run.problem.number,
            n_records=len(engine.records),
            n_observations=int(engine.records["MDV"].eq(0).sum()),
            n_subjects=engine.n_subjects,
            n_subproblems=plan.simulation.n if plan.simulation else 0,
            covariance_requested=plan.covariance is not None,
            notes=list(_notes(run.problem)),
        )
        self.problems.append(written)
        start, names = self.finals[task.source] if task.source else {}, needed_columns(task.tables)
        if plan.simulation is None:
            self._tabulate(task, self._estimate(task, engine, start, written, 0), written, 0)
            return
        space = space_of(engine.compiled)
        truth = space.values(space.free(start if plan.simulation.from_final else {}))
        replicates = subproblems(run, engine, truth, plan.simulation, names, self.jobs)
        for number, values in enumerate(replicates, start=1):
            if plan.steps:
                drawn = engine.records.assign(**{name: values[name] for name in run.data_items})
                simulated = engine_for(run, drawn, run.dataset.file)
                values = self._estimate(task, simulated, start, written, number)
            self._tabulate(task, values, written, number)

    def _estimate(
        self,
        task: _CheckedProblem,
        engine: Engine,
        start: Mapping[str, float],
        written: WrittenProblem,
        subproblem: int,
    ) -> dict[str, np.ndarray]:
        """Run the estimation steps and add them to `written`. Returns the tables' final columns."""
        steps = run_steps(engine, task.plan, start=start, jobs=self.jobs, watch=self.watch)
        try:
            for outcome in steps:
                final = final_evaluation(outcome)
                written.steps.append(written_step(outcome, final, subproblem))
        except NotConverged as error:
            written.steps.append(
                written_step(error.result, error.result.final.evaluation, subproblem)
            )
            raise
        self.finals[written.number] = outcome.values
        if not task.tables:
            return {}
        fitted = TableColumns(outcome.surface.objective, final, task.tables[0].spec)
        return fitted.values(needed_columns(task.tables))

    def _tabulate(
        self,
        task: _CheckedProblem,
        values: dict[str, np.ndarray],
        written: WrittenProblem,
        subproblem: int,
    ) -> None:
        """Write the problem's ``$TABLE`` files from `values`, with NaN for columns not computed."""
        lacking = [name for name in needed_columns(task.tables) if name not in values]
        if lacking and subproblem <= 1:
            announce(f"Warning: pkvpc does not compute {listed(lacking)}; the tables hold NaN.")
            written.notes.append(f"NOT COMPUTED, AND NaN IN THE TABLES: {' '.join(lacking)}")
        values |= dict.fromkeys(lacking, np.full(len(task.engine.records), np.nan))
        final = {table.spec.file: table for table in task.tables}  # the others would be replaced
        for table, layout in zip(task.tables, task.layouts, strict=True):
            path, goes_on = self.folder / table.spec.file, "FORWARD" in table.spec.switches
            if table is final[table.spec.file] or "FORWARD" in final[table.spec.file].spec.switches:
                mode = "a" if goes_on or subproblem > 1 else "w"
                with path.open(mode, encoding="utf-8", newline="\n") as file:
                    rows = table.rows(task.engine.records, values)
                    file.writelines(layout.lines(table.labels, rows, first=not file.tell()))


def execute(
    model: SelfContainedStream,
    folder: Path,
    stem: str,
    *,
    jobs: int | None,
    watch: IterationCallback | None,
) -> None:
    """Run every problem of `model`, and write the listing, raw output and tables to `folder`.

    `stem` is the run's name. All the problems are checked before any of them is run.
    """
    started = time.process_time()
    files_of_run = RunFiles(stem, folder, folder / f"{stem}.mod", None)
    tasks = [_checked_problem(model, problem, files_of_run) for problem in model.control.problems]
    runner = _ProblemRunner(folder, jobs, watch)
    with suppress(NotConverged):  # the listing says so, and the run ends there
        for task in tasks:
            runner.solve(task)
    problems = runner.problems
    files = raw_files([step for problem in problems for step in problem.steps])
    files[".lst"] = listing_text(model.control.text, problems, time.process_time() - started)
    for suffix, text in files.items():
        (folder / (stem + suffix)).write_text(text, encoding="utf-8", newline="\n")


def _checked_problem(
    model: SelfContainedStream, problem: Problem, files: RunFiles
) -> _CheckedProblem:
    """Check that pkvpc can run a problem, and prepare its engine, plan and tables."""
    plan, earlier = read_plan(problem), model.control.problems[: problem.number]
    if not (plan.steps or plan.simulation):
        raise problem.records[0].error(
            "This problem has nothing to estimate or to simulate.",
            remedy="Add $ESTIMATION or $SIMULATION, or give --method.",
        )
    source = _msfi_source(problem, earlier[:-1])
    reader = last_reader(earlier) or earlier[0]
    if any(read_plan(each).simulation for each in earlier[reader.number - 1 : -1]):
        raise UnsupportedError(
            "With no data file of its own, this problem would get the data that an earlier one "
            "simulated, which pkvpc fit does not implement.",
            remedy="Put $SIMULATION and $ESTIMATION in one problem, or add $DATA for the original.",
            file=model.control.file,
            line=problem.records[0].line,
        )
    for number, text in suspected_decimal_commas(problem):
        announce(f"Warning: line {number} has {text}, which is two numbers to NM-TRAN.")
    run = run_before_fitting(
        files, model.control, problem.number, model.inputs.get(data_name(reader) or "")
    )
    engine = engine_for(run)
    if plan.steps and (line := assigned(engine.program.source.statements).get("ETASXI")):
        raise UnsupportedError(
            "pkvpc fit does not implement the choice of subjects for shrinkage (ETASXI).",
            remedy="Write ETASTYPE=1 in $ESTIMATION instead, or run NONMEM with --nonmem.",
            file=model.control.file,
            line=line,
        )
    for step in plan.steps:
        read_method(engine.compiled, step=step.position)
    space_of(engine.compiled)
    tables = read_tables(engine)
    layouts = table_layouts([table.spec for table in tables], model.control)
    return _CheckedProblem(run, engine, plan, tables, tuple(layouts), source)


def _msfi_source(problem: Problem, earlier: tuple[Problem, ...]) -> int | None:
    """The number of the earlier problem whose MSFO this one's ``$MSFI`` reads; None without one."""
    if not (record := problem.first("MSFI")):
        return None
    for other in reversed(earlier):
        saved = last_option(estimation_options(other), "MSFOUTFILE")
        if (
            saved
            and record.options
            and saved.value == record.options[0].key
            and read_plan(other).steps
        ):
            return other.number
    raise UnsupportedError(
        "pkvpc reads no $MSFI file, but for the MSFO of an earlier problem in the same stream.",
        remedy="Write the values in $THETA, $OMEGA and $SIGMA, or run NONMEM with --nonmem.",
        file=record.file,
        line=record.line,
    )


def _notes(problem: Problem) -> Iterator[str]:
    """The listing's notes on the requests that pkvpc treats differently from NONMEM."""
    if problem.first("PRIOR") and skips_prior(problem):
        yield "THE PRIOR IS NOT USED (NOPRIOR=1)."
    if problem.first("SIMULATION"):
        yield "THE RANDOM NUMBERS ARE PKVPC'S. NONMEM WOULD DRAW OTHERS FROM THE SAME SEED."
    if problem.first("SCATTERPLOT"):
        yield "NO SCATTERPLOT IS DRAWN."
    if any(each.option("VARCALC") for each in problem.all("TABLE")):
        yield "VARCALC IS NOT USED: THE TABLES HAVE NO STANDARD ERRORS."
    if any(not any(o.means("FILE") for o in each.options) for each in problem.all("TABLE")):
        yield "A TABLE WITHOUT FILE= IS NOT PRINTED."
