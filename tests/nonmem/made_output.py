"""Miniature NONMEM output for tests, laid out as NONMEM 7.5 lays it out.

Parameters go by their names in ``.ext``. An element of OMEGA or SIGMA that is left out is zero,
and a parameter with no standard error, where others have one, is fixed.

    step = MadeStep({"THETA1": 4.0, "OMEGA(1,1)": 0.09, "SIGMA(1,1)": 0.04}, se={"THETA1": 0.2})
    write_run(folder, "run1", control_text, [step], n_records=30, n_observations=24, n_subjects=6)
"""

import math
import re
from dataclasses import dataclass, field

FOCEI = "First Order Conditional Estimation with Interaction"
SAEM = "Stochastic Approximation Expectation-Maximization"
IMP_EVALUATION = "Objective Function Evaluation by Importance Sampling"
SUCCESSFUL = (
    "0MINIMIZATION SUCCESSFUL\n"
    " NO. OF FUNCTION EVALUATIONS USED:      120\n"
    " NO. OF SIG. DIGITS IN FINAL EST.:  3.4"
)
LICENSEE = "Example Licensee"
CLOSING = " #CPUT: Total CPU Time in Seconds,        1.250\nStop Time:\nMon Jan  5 10:00:02 2026\n"


@dataclass(frozen=True)
class MadeStep:
    """One step. `etas` has a row of ETAs per subject; `shrinkage` is percent, SD scale.

    Without an `ofv` the listing prints none, since a made-up one would fail the engine check.
    """

    estimates: dict
    se: dict | None = None
    ofv: float | None = None
    method: str = FOCEI
    termination: str = SUCCESSFUL
    covariance_message: str = ""
    correlations: dict = field(default_factory=dict)
    eigenvalues: tuple = ()
    shrinkage: tuple = ()
    eps_shrinkage: tuple = ()
    etas: tuple = ()
    ids: tuple = ()
    objective: str = "OBJ"

    @property
    def last_ofv(self):
        return 500.0 if self.ofv is None else self.ofv

    def size(self, kind):
        return max((_indices(name)[0] for name in self.estimates if kind in name), default=0)

    def names(self, *kinds):
        """Every parameter of these kinds, triangles by row."""
        return [
            f"THETA{i}" if kind == "THETA" else f"{kind}({i},{j})"
            for kind in kinds
            for i in range(1, self.size(kind) + 1)
            for j in range(1, 2 if kind == "THETA" else i + 1)
        ]

    @property
    def listing_order(self):
        return [
            name
            for kind in ("THETA", "OMEGA", "SIGMA")
            for name in sorted(self.names(kind), key=lambda name: _indices(name)[::-1])
        ]

    @property
    def free(self):
        return [name for name in self.listing_order if name in (self.se or self.estimates)]

    @property
    def iterations(self):
        """Number, OFV and parameters; the search starts from 1.5 times the estimates."""
        start = {name: value * (1.5 if name in self.free else 1) for name, value in self.items}
        searched = [(0, self.last_ofv + 40, start), (5, self.last_ofv, dict(self.items))]
        return [] if "(Evaluation)" in self.method else searched

    @property
    def items(self):
        return [(name, self.estimates.get(name, 0.0)) for name in self.listing_order]

    def correlation(self, first, second):
        pairs = self.correlations
        return 1.0 if first == second else pairs.get((first, second), pairs.get((second, first), 0))


def write_run(folder, name, control, steps, *, raw=True, **counts):
    """Write ``name.mod``, ``.lst`` and, if `raw`, ``.ext``, ``.cov`` and ``.phi``."""
    texts = {".mod": control, ".lst": listing_text(control, problem_text(steps, **counts))}
    if raw:
        texts |= {".ext": ext_text(steps), ".cov": cov_text(steps), ".phi": phi_text(steps)}
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, text in texts.items():
        if text:
            (folder / f"{name}{suffix}").write_text(text, encoding="utf-8")
    return folder / f"{name}.mod"


def listing_text(control, *problems, version="7.5.1", closing=CLOSING):
    """A listing: the copy of `control`, then the output of each problem."""
    return (
        f"Mon Jan  5 10:00:00 2026\n{control}\n\nNM-TRAN MESSAGES\n  \n"
        " WARNINGS AND ERRORS (IF ANY) FOR PROBLEM    1\n\n"
        " (WARNING  2) NM-TRAN INFERS THAT THE DATA ARE POPULATION.\n\n"
        f"License Registered to: {LICENSEE}\nExpiration Date:    14 JUN 2030\n"
        f"1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM) VERSION {version}\n\n"
        f"{''.join(problems)}{closing}"
    )


def problem_text(
    steps, *, number=1, n_records=30, n_observations=24, n_subjects=6, subproblems=0, first_table=1
):
    """One problem's output. It simulates if it has `subproblems`. A step may be given as text."""
    made = [step for step in steps if isinstance(step, MadeStep)]
    lines = [
        f" PROBLEM NO.:{number:10}\n A made-up run",
        f" NO. OF DATA RECS IN DATA SET:{n_records:9}",
        f" TOT. NO. OF OBS RECS:{n_observations:9}",
        f" TOT. NO. OF INDIVIDUALS:{n_subjects:9}",
    ]
    if made:
        lines.append(f"0LENGTH OF THETA:{made[0].size('THETA'):4}")
        lines += [f"0{kind} HAS BLOCK FORM:" for kind in ("OMEGA", "SIGMA") if made[0].size(kind)]
    if any(step.se or step.covariance_message for step in made):
        lines.append("0COVARIANCE STEP OMITTED:        NO")
    if subproblems:
        lines.append(f"0SIMULATION STEP OMITTED:    NO\n NUMBER OF SUBPROBLEMS:{subproblems:7}")
    lines += [
        f"1\n PROBLEM NO.:{number:10}     SUBPROBLEM NO.:{i:10}\n\n SIMULATION STEP PERFORMED"
        for i in range(1, subproblems + 1)
    ]
    lines += [
        step if isinstance(step, str) else step_text(step, table)
        for table, step in enumerate(steps, start=first_table)
    ]
    return "\n".join(lines) + "\n"


def step_text(step, table=1):
    """One step's output, from its method to its eigenvalues."""
    lines = [f"1\n\n #TBLN:{table:7}\n #METH: {step.method}\n"]
    if step.iterations:
        lines += [" MONITORING OF SEARCH:\n", *(_iteration(step, *i) for i in step.iterations)]
        lines += [f"\n #TERM:\n{step.termination}\n", _shrinkage(step), " #TERE:"]
        lines.append(" Elapsed estimation  time in seconds:     1.20")
    lines += [step.covariance_message] if step.covariance_message else []
    lines.append(_title("MINIMUM VALUE OF OBJECTIVE FUNCTION"))
    if step.ofv is not None:
        lines.append(f" #OBJV:{'*' * 44}{step.ofv:13.3f}       {'*' * 50}")
    lines += [_title("FINAL PARAMETER ESTIMATE"), _parameters(step, dict(step.items))]
    if step.se:
        lines += [_title("STANDARD ERROR OF ESTIMATE"), _parameters(step, step.se)]
        lines += [_title("CORRELATION MATRIX OF ESTIMATE"), _correlations(step)]
    if step.eigenvalues:
        numbers = [f"{i:10}" for i in range(1, len(step.eigenvalues) + 1)]
        lines += [_title("EIGENVALUES OF COR MATRIX OF ESTIMATE"), "    " + _wrapped(numbers), ""]
        lines.append("       " + _values(step.eigenvalues))
    return "\n".join(lines) + "\n"


def ext_text(steps, *, final=True):
    """An ``.ext`` file; without its `final` rows, that of a run that is still going."""

    def rows(step):
        names = step.names("THETA", "SIGMA", "OMEGA")
        found = [(i, *map(values.get, names), ofv) for i, ofv, values in step.iterations]
        if final:
            found.append((-1000000000, *map(dict(step.items).get, names), step.last_ofv))
            if step.se:
                found.append((-1000000001, *(step.se.get(name, 1e10) for name in names), 0.0))
            found.append((-1000000006, *(float(name not in step.free) for name in names), 0.0))
            codes = (0.0, 37.0) if "SUCCESSFUL" in step.termination else (134.0, 50.0)
            found.append((-1000000007, *codes, *[0.0] * (len(names) - 1)))
        return [("ITERATION", *names, step.objective), *found]

    return _raw(steps, rows)


def cov_text(steps):
    """A ``.cov`` file, or nothing if no step has standard errors."""

    def rows(step):
        names, se = step.names("THETA", "SIGMA", "OMEGA"), step.se or {}
        matrix = [
            (a, *(float(step.correlation(a, b) * se.get(a, 0) * se.get(b, 0)) for b in names))
            for a in names
        ]
        return [("NAME", *names), *matrix] if se else []

    return _raw(steps, rows)


def phi_text(steps):
    """A ``.phi`` file, or nothing if no step has `etas`. Subjects share the OFV equally."""

    def rows(step):
        kind = "ETA" if "Conditional" in step.method else "PHI"
        labels = [f"{kind}({i})" for i in range(1, step.size("OMEGA") + 1)]
        subjects = [
            (
                i,
                step.ids[i - 1] if step.ids else i,
                *map(float, etas),
                step.last_ofv / len(step.etas),
            )
            for i, etas in enumerate(step.etas, start=1)
        ]
        return [("SUBJECT_NO", "ID", *labels, step.objective), *subjects] if subjects else []

    return _raw(steps, rows)


def _raw(steps, rows_of):
    lines = []
    for table, step in enumerate(steps, start=1):
        if rows := rows_of(step):
            lines.append(f"TABLE NO.{table:6}: {step.method}: Problem=1 Subproblem=0")
        for *cells, last in rows:
            exact = isinstance(last, float) and rows[0][-1].endswith("OBJ")
            lines.append("".join(map(_cell, cells)) + (f"    {last!r}" if exact else _cell(last)))
    return "".join(line + "\n" for line in lines)


def _cell(value):
    if isinstance(value, str):
        return f" {value:12}"
    return f"{value:13}" if isinstance(value, int) else f" {value:12.5E}"


def _indices(name):
    return tuple(map(int, re.findall(r"\d+", name)))


def _title(title):
    return f"1\n {'*' * 120}\n {'*' * 20}{title:^80}{'*' * 20}\n {'*' * 120}\n"


def _wrapped(cells, width=12):
    return "\n        ".join("".join(cells[i : i + width]) for i in range(0, len(cells), width))


def _values(values):
    return _wrapped([" ........." if value is None else f" {value:9.2E}" for value in values])


def _vector(label, values):
    return f" {label:14}" + _wrapped([f" {value:11.4E}" for value in values], 10)


def _iteration(step, number, ofv, values):
    if step.method in (SAEM, IMP_EVALUATION):
        return f" iteration {number:12}  {step.objective}=   {ofv!r}"
    return (
        f"0ITERATION NO.:{number:5}    OBJECTIVE VALUE:   {ofv!r}        NO. OF FUNC. EVALS.:   8\n"
        f"{_vector('NPARAMETR:', [values[name] for name in step.free])}\n"
        f"{_vector('GRADIENT:', [0.01] * len(step.free))}\n"
    )


def _shrinkage(step):
    if not step.shrinkage:
        return ""
    columns = list(zip(*step.etas, strict=True)) or [[0.01]] * len(step.shrinkage)
    return "\n".join(
        [
            " ETABAR IS THE ARITHMETIC MEAN OF THE ETA-ESTIMATES,\n",
            _vector("ETABAR:", [math.fsum(column) / len(column) for column in columns]),
            _vector("SE:", [0.05] * len(columns)),
            _vector("P VAL.:", [0.8] * len(columns)),
            _vector("ETASHRINKSD(%)", step.shrinkage),
            _vector("ETASHRINKVR(%)", [2 * s - s * s / 100 for s in step.shrinkage]),
            _vector("EPSSHRINKSD(%)", step.eps_shrinkage),
        ]
    )


def _parameters(step, values):
    thetas = step.names("THETA")
    lines = []
    if thetas:
        lines.append(" THETA - VECTOR OF FIXED EFFECTS PARAMETERS   *********\n")
        lines.append("   " + _wrapped([f"      TH{i:2}" for i in range(1, len(thetas) + 1)]))
        lines.append("\n       " + _values([values.get(name) for name in thetas]))
    for kind, label in (("OMEGA", "ETA"), ("SIGMA", "EPS")):
        if rows := range(1, step.size(kind) + 1):
            lines.append(f"\n {kind} - COV MATRIX FOR RANDOM EFFECTS - {label}S  ********\n")
            lines.append("   " + _wrapped([f"      {label}{i}" for i in rows]))
        for i in rows:
            row = [values.get(f"{kind}({i},{j})") for j in range(1, i + 1)]
            lines.append(f"\n {label}{i}\n+      {_values(row)}")
    return "\n".join(lines)


def _correlations(step):
    lines, names = [], step.listing_order
    for i, name in enumerate(names):
        numbers = _indices(name)[::-1]
        digits = "".join(f"{n:0{1 if step.size(name[:5]) < 10 else 2}}" for n in numbers)
        label = {"T": f"TH{numbers[0]:2}", "O": f"OM{digits}", "S": f"SG{digits}"}[name[0]]
        row = [step.correlation(name, other) if other in step.se else None for other in names[:i]]
        row = [*row, step.se[name]] if name in step.se else [None] * (i + 1)
        lines.append(f" {label}\n+      {_values(row)}\n")
    return "\n".join(lines)
