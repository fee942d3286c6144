"""Write the raw output files: .ext, .phi, .phm, .shk, .cov, .cor and .coi."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from pkvpc.nonmem.raw import NO_ERROR, PKVPC_MARK, SHK_TYPES, SUCCESSFUL, TERMINATED, ExtRow
from pkvpc.nonmem.written.values import WrittenStep, indices

SUFFIXES = (".ext", ".phi", ".phm", ".shk", ".cov", ".cor", ".coi")
_SHK_ROWS = SHK_TYPES | {7: "n", 9: "ebv_shrinkage_var"}
_WHOLE = ("SUBJECT_NO", "ID", "SUBPOP")
# The status and the message, by whether the search succeeded.
_TERMINATION = {True: (0, SUCCESSFUL), False: (1, TERMINATED)}

_Row = tuple[int | str, Iterable[float]]


def raw_files(steps: Sequence[WrittenStep]) -> dict[str, str]:
    """Return the text of each raw output file for which `steps` have results, keyed by suffix."""
    files: dict[str, str] = {}
    for number, step in enumerate(steps, start=1):
        for suffix, body in _bodies(step):
            goal = "Goal Function=MINIMUM VALUE OF OBJECTIVE FUNCTION: " if suffix == ".ext" else ""
            files[suffix] = files.get(suffix, "") + (
                f"TABLE NO. {number:5d}: {step.title}: {goal}Problem={step.problem} "
                f"Subproblem={step.subproblem} Superproblem1=0 Iteration1=0 Superproblem2=0 "
                f"Iteration2=0 {PKVPC_MARK}\n{body}"
            )
    return files


def _bodies(step: WrittenStep) -> Iterator[tuple[str, str]]:
    names = sorted(step.estimates, key=lambda name: ("TSO".find(name[0]), indices(name)))
    yield ".ext", _body(["ITERATION", *names, "OBJ"], _ext_rows(step, names))
    if not step.has_estimates:
        return
    subjects = enumerate(step.individuals.to_numpy(), start=1)
    yield ".phi", _body(["SUBJECT_NO", *step.individuals.columns], subjects)
    if step.mixture is not None:
        rows = ((int(row[0]), row[1:]) for row in step.mixture.to_numpy())
        yield ".phm", _body(list(step.mixture.columns), rows)
    if step.statistics:
        yield ".shk", _shrinkage(step)
    if step.covariance is not None:
        errors = np.array(list(step.errors.values()))
        inverse = np.linalg.pinv(step.correlation, hermitian=True) / np.outer(errors, errors)
        for suffix, matrix in {
            ".cov": step.covariance,
            ".cor": step.correlation.mask(np.eye(len(errors), dtype=bool), np.diag(errors)),
            ".coi": pd.DataFrame(inverse, step.covariance.index, step.covariance.columns),
        }.items():
            whole = matrix.reindex(index=names, columns=names, fill_value=0.0).to_numpy()
            yield suffix, _body(["NAME", *names], zip(names, whole, strict=True))


def _ext_rows(step: WrittenStep, names: list[str]) -> Iterator[_Row]:
    def by_name(values: Mapping[str, float], absent: float = 0.0, obj: float = 0.0) -> list[float]:
        return [*(values.get(name, absent) for name in names), obj]

    def from_left(values: Iterable[float]) -> list[float]:
        return by_name(dict(zip(names, values, strict=False)))

    yield from zip(step.iterations.index, step.iterations[[*names, "OBJ"]].to_numpy(), strict=True)
    if not step.has_estimates:
        return
    yield ExtRow.FINAL, by_name(step.estimates, obj=step.ofv)
    sd_corr, sd_corr_errors = step.sd_corr
    if step.errors:
        lowest, highest = step.eigenvalues[[0, -1]]
        yield ExtRow.SE, by_name(step.errors, NO_ERROR)
        yield ExtRow.EIGENVALUES, from_left(step.eigenvalues)
        yield ExtRow.CONDITION, from_left([highest / lowest if lowest else np.inf, lowest, highest])
    yield ExtRow.SD_CORR, by_name(sd_corr)
    if step.errors:
        thetas = {name: 0.0 for name in names if name not in sd_corr}
        yield ExtRow.SD_CORR_SE, by_name(thetas | sd_corr_errors, NO_ERROR)
    yield ExtRow.FIXED, by_name(dict.fromkeys(step.estimated, 0.0), 1.0)
    yield ExtRow.TERMINATION, from_left(() if step.evaluation else _TERMINATION[step.successful])


def _shrinkage(step: WrittenStep) -> str:
    kinds = {kind: name for kind, name in sorted(_SHK_ROWS.items()) if name in step.statistics}
    columns = list(zip_longest(*(step.statistics[name] for name in kinds.values()), fillvalue=0.0))
    labels = [f"ETA({n})" for n in range(1, len(columns) + 1)]
    rows = zip(kinds, zip(*columns, strict=True), strict=True)
    return _body(["TYPE", "SUBPOP", *labels], ((kind, (1, *row)) for kind, row in rows))


def _body(labels: Sequence[str], rows: Iterable[_Row]) -> str:
    forms = {"OBJ": "    {:.17G}"} | dict.fromkeys(_WHOLE, " {:12.12g}")
    form = "".join(forms.get(label, " {:12.5E}") for label in labels[1:])
    lines = ["".join(f" {label:<12}" for label in labels).rstrip()]
    for first, values in rows:
        start = f" {first:<12}" if isinstance(first, str) else f" {int(first):12d}"
        lines.append(start + form.format(*values))
    return "\n".join(lines).replace("NAN", "NaN") + "\n"
