"""NONMEM's FOCE objective function with ETAs that groups of subjects share (``$LEVEL``).

NONMEM does not integrate over such ETAs. Its OFV is the mean of two values. The first treats every
ETA as a subject's own. The second holds each group's ETAs at their joint mode, centred on 0. It has
their density once for each group, whose ETAs take the place of one subject's nested ETAs, and the
centring takes away one group. This form was derived from the ``.phi`` files of two steps of a
NONMEM run with one level above the subjects, and gives each subject's value in them.
"""

from dataclasses import dataclass

import numpy as np

from pkvpc.engine.engine import Engine
from pkvpc.engine.values import ParameterValues
from pkvpc.errors import DataError, UnsupportedError
from pkvpc.estimation.method import read_method
from pkvpc.estimation.objective import Evaluation, Objective
from pkvpc.nonmem.estimation import estimation_options, exact_option
from pkvpc.nonmem.parameters.levels import read_nesting

_MAX_STEPS = 50
_SETTLED = 1e-4  # the last step of the search for the joint mode, in standard deviations
#: The options of ``$ESTIMATION`` that change the objective function, with the value that is known.
_KNOWN = {"LEVWT": "0", "LEVCENTER": "1", "LEVOBJTYPE": "0"}


@dataclass(frozen=True, eq=False)
class NestedEvaluation:
    """The total OFV with any prior's penalty, each subject's part, and the ETAs' joint mode."""

    ofv: float
    subject_ofv: np.ndarray
    etas: np.ndarray


def evaluate_nested(engine: Engine, values: ParameterValues) -> NestedEvaluation:
    """Compute the OFV of a model with ``$LEVEL`` at the parameter `values`.

    Raises UnsupportedError unless there is one level above the subjects, with the default options.
    """
    groups, shared, nested = _checked_nesting(engine, values)
    objective = Objective(engine, read_method(engine.compiled, with_levels=True), jobs=None)
    apart = objective.evaluate(values)
    joint = _joint_mode(objective, apart, groups, shared)
    z, covariances = joint.estimates.points[:, 0], joint.estimates.covariances[:, 0]
    squares = (z[:, shared] ** 2).sum(axis=1)
    held = joint.subject_ofv - squares + _log_determinant(covariances, shared)
    sizes = np.bincount(groups)
    density = (1 - 1 / len(sizes)) * _log_determinant(values.omega, _etas(joint, shared))
    held += (squares + density - _log_determinant(values.omega, nested)) / sizes[groups]
    subject_ofv = (apart.subject_ofv + held) / 2
    return NestedEvaluation(float(subject_ofv.sum()) + apart.prior.value, subject_ofv, joint.etas)


def _checked_nesting(
    engine: Engine, values: ParameterValues
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each subject's group from 0, the shared elements of z, and the nested ETAs from 0."""
    compiled = engine.compiled
    first = compiled.control.problems[0]

    def refusal(what: str) -> UnsupportedError:
        return UnsupportedError(
            f"pkvpc does not compute the objective function of $LEVEL with {what}.",
            remedy="The predictions are compared instead.",
            file=compiled.control.file,
            line=first.all("LEVEL")[0].line,
        )

    levels, options = read_nesting(first), estimation_options(compiled.problem)
    if len(levels) != 1:
        raise refusal("several levels")
    for name, known in _KNOWN.items():
        if (option := exact_option(options, name)) and option.value != known:
            raise refusal(f"{name}={option.value}")
    ((item, pairs),) = levels.items()
    names = {name: each.name for each in compiled.inputs for name in each.names}
    if item not in names or engine.n_subpopulations > 1:
        raise refusal("a mixture" if item in names else f"{item}, which is no data item")
    omega = values.omega[: engine.n_etas, : engine.n_etas]
    shared, nested = (np.isin(np.arange(len(omega)) + 1, list(n)) for n in (pairs, pairs.values()))
    varies = np.diag(omega) > 0
    if not shared.sum() == nested.sum() == len(pairs) or not varies[shared | nested].all():
        raise refusal("ETAs that have no variance")
    if omega[np.ix_(shared, ~shared)].any():
        raise refusal("covariances between the levels")
    labels = engine.records.groupby("subject")[names[item]].first()
    groups = np.unique(labels, return_inverse=True)[1]
    return groups, np.flatnonzero(shared[varies]), np.flatnonzero(nested)


def _joint_mode(
    objective: Objective, start: Evaluation, groups: np.ndarray, shared: np.ndarray
) -> Evaluation:
    """Find the likeliest ETAs whose `shared` ones are equal within a group and average 0.

    Each step of Fisher scoring eliminates the subjects' own ETAs, and solves for the groups'.
    """
    found, z = start, start.estimates.points[:, 0, :, None].copy()
    own, sizes = np.setdiff1d(np.arange(z.shape[1]), shared), np.bincount(groups)
    surplus = (1 - 1 / sizes[groups])[:, None, None]  # a group's density counts once

    def by_group(array: np.ndarray) -> np.ndarray:
        np.add.at(total := np.zeros((len(sizes), *array.shape[1:])), groups, array)
        return total

    for _ in range(_MAX_STEPS):
        slopes = objective.slopes_by_etas(found)[:, 0, :, None] / 2 + z
        information = np.linalg.inv(found.estimates.covariances[:, 0])
        across = information[:, shared][:, :, own]
        inverse = np.linalg.inv(information[:, own][:, :, own])
        reduced = information[:, shared][:, :, shared] - across @ inverse @ across.swapaxes(1, 2)
        pulls = reduced @ z[:, shared] - slopes[:, shared] + across @ inverse @ slopes[:, own]
        variances = np.linalg.inv(by_group(reduced - surplus * np.eye(len(shared))))
        modes = variances @ by_group(pulls)
        modes -= variances @ np.linalg.solve(variances.sum(axis=0), modes.sum(axis=0))
        step = np.empty_like(z)
        step[:, shared] = modes[groups] - z[:, shared]
        step[:, own] = -inverse @ (slopes[:, own] + across.swapaxes(1, 2) @ step[:, shared])
        z += step
        found = objective.at(start.values, z[..., 0] @ start.omega_root.T)
        if abs(step).max() < _SETTLED:
            return found
    raise DataError(
        "The search for the ETAs that groups of subjects share did not converge.",
        remedy="The predictions are compared instead.",
    )


def _etas(evaluation: Evaluation, elements: np.ndarray) -> np.ndarray:
    """The ETAs, from 0, that some `elements` of z stand for."""
    return np.flatnonzero(evaluation.omega_root[:, elements].any(axis=1))


def _log_determinant(matrices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The log determinant of the part of each matrix that has the given `rows` and columns."""
    return np.linalg.slogdet(matrices[..., rows, :][..., rows])[1]
