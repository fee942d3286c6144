"""Classify the residual error parameters: the SIGMAs, and the THETAs from which W is built."""

import math
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from pkvpc.model.covariates import effect_on_error
from pkvpc.model.error_model import ErrorModel
from pkvpc.model.evaluate import active, revise
from pkvpc.model.graph import Term
from pkvpc.model.operations import Values, close
from pkvpc.model.parameter import EpsScale, ResidualForm, Role
from pkvpc.model.parameter_paths import arbitrary, condition_text, trace_linear
from pkvpc.model.thetas import NOT_USED, natural_value

_TOLERANCE = 0.01  # lets through the small constants that guard against division by zero
_UNKNOWN_FORM = "No CV or SD follows from the way it enters the residual error."
_INCREMENT = "An increment to another term of the residual error."
_TRIED = (0.4, 0.8)  # the two values of a THETA between which the error is compared


@dataclass(frozen=True, eq=False)
class _ErrorComponent:
    """A THETA's contribution to the residual error.

    It changes the size of the EPSs numbered in `errors`, on the records in the mask `where`.
    """

    role: Role
    errors: list[int]
    where: Values

    def adds_to(self, other: "_ErrorComponent") -> bool:
        """Whether `other` has the same form, and acts on all this component's records."""
        is_alike = (self.role.residual, self.errors) == (other.role.residual, other.errors)
        return bool(self.role.residual and is_alike and other.where[self.where].all())


def variance_role(model: ErrorModel, number: int) -> Role:
    """Classify the variance of residual error `number` as additive, proportional or other."""
    if number not in model.errors:
        return Role(panel="residual", scale="other", note=NOT_USED)
    slope = np.abs(model.slopes(model.typical, [number])[number])
    usable = model.usable(model.typical, {number: slope})
    if scale := _form(model, slope, 1, usable):
        return Role(panel="residual", scale=scale)
    if _is_fixed_at_one(model, number):
        return Role(panel="residual", scale="scaled")
    if _form(model, slope / math.log(10), 1, usable) == "log-additive":
        return Role(panel="residual", scale="log-additive", in_log10=True)
    return Role(panel="residual", scale="other", note=_UNKNOWN_FORM)


def error_thetas(model: ErrorModel, roles: Mapping[Term, Role]) -> Iterator[tuple[Term, Role]]:
    """Yield each THETA that affects only the size of the residual error, with its role."""
    seeds = dict.fromkeys(model.graph.outputs, np.True_) | {model.y: model.continuous}
    unfixed = revise(model.typical, {theta: arbitrary(theta.order) for theta in roles})
    scaling = {n: _scaling(error, model.y) for n, error in model.errors.items()}
    components: dict[Term, _ErrorComponent] = {}
    for theta in model.y.leaves("THETA") - active(seeds, unfixed).keys():
        numbers = [n for n, leaves in scaling.items() if theta in leaves]
        if component := _theta_component(model, theta, roles[theta], numbers):
            components[theta] = component
    for theta, component in components.items():
        adds = any(
            component.adds_to(other) for other in components.values() if other is not component
        )
        yield (
            theta,
            replace(component.role, residual=None, note=_INCREMENT) if adds else component.role,
        )


def at_reference(
    model: ErrorModel, roles: Mapping[Term, Role], covariates: Collection[str]
) -> tuple[ErrorModel, dict[Term, Role]]:
    """Find the THETAs that are covariate effects on the residual error, and switch them off.

    Returns the error model without these effects, in which the other terms show their form, and
    the roles of those THETAs.
    """
    found, neutral = {}, {}
    for theta, role in error_thetas(model, roles):
        effect = effect_on_error(trace_linear(theta), covariates)
        if effect is None or role.note == _INCREMENT or role.residual:
            continue
        value = _neutral_value(theta, effect.site, model)
        if value is not None and _changes_variance(theta, value, model):
            neutral[theta] = value
            found[theta] = Role(
                panel="residual",
                scale="natural",
                variable="residual error",
                covariates=effect.covariates,
                reference=effect.reference,
                condition=condition_text(effect.path),
            )
    reference = copy(model)
    reference.typical = revise(model.typical, neutral)
    return reference, found


def _changes_variance(theta: Term, neutral: float, model: ErrorModel) -> bool:
    """Whether a THETA changes the size of the error, which a correlation of errors does not."""
    without, within = (
        model.variance(model.slopes(revise(model.typical, {theta: value})))
        for value in (neutral, _TRIED[0])
    )
    return bool(np.any(np.abs(within / without - 1)[np.isfinite(without)] > _TOLERANCE))


def _neutral_value(theta: Term, site: Term, model: ErrorModel) -> float | None:
    """Return the value, 0 or 1, at which a THETA has no effect at the `site` where it acts."""
    for value in (0.0, 1.0):
        values = revise(model.typical, {theta: value})
        if site.operation == "choice":
            is_neutral = close(*(values[operand] for operand in site.operands))
        elif site.operation == "**":
            is_neutral = close(values[site], 1.0)
        else:
            is_neutral = value == 0
        if np.all((is_neutral | ~np.isfinite(values[site])) & np.any(is_neutral)):
            return value
    return None


def _scaling(error: Term, y: Term) -> frozenset[Term]:
    """Return the leaves of the graph on which the derivative of `y` by `error` can depend."""
    found = trace_linear(error)
    if found.exits or y not in found.paths:
        return y.inputs
    return frozenset().union(*(factor.inputs for factor in found.paths[y].factors))


def _theta_component(
    model: ErrorModel, theta: Term, role: Role, numbers: list[int]
) -> _ErrorComponent | None:
    """Infer whether a THETA is an SD or a variance of the error, and of which form.

    The residual variance is compared at two values of the THETA. None is returned if the THETA
    changes none of the errors in `numbers`.
    """
    low, high = (model.slopes(revise(model.typical, {theta: x}), numbers) for x in _TRIED)
    usable = model.usable(model.typical, high)
    changes = {n: usable & ~close(low[n], high[n]) for n in numbers}
    if not (changed := [n for n, where in changes.items() if where.any()]):
        return None
    role = Role(
        panel="residual",
        scale=role.scale,
        limits=role.limits,
        note=role.note,
        variable=role.variable,
    )
    where = np.logical_or.reduce([changes[n] for n in changed])
    small, large = (natural_value(role.scale, value, role.limits) for value in _TRIED)
    before, after = (model.variance({n: each[n] for n in changed}) for each in (low, high))
    trials = [
        ("SD", (after - before) / (large**2 - small**2), 2),
        ("SD", (np.sqrt(after) - np.sqrt(before)) / (large - small), 1),
        ("variance", (after - before) / (large - small), 2),
    ]
    if not role.note and all(_is_fixed_at_one(model, n) for n in changed):
        for measure, size, power in trials:
            if form := _form(model, size, power, where):
                residual = cast(ResidualForm, f"{form} {measure}")
                role = replace(role, residual=residual, is_signed=power == 1)
                return _ErrorComponent(role, changed, where)
    return _ErrorComponent(replace(role, note=role.note or _UNKNOWN_FORM), changed, where)


def _form(model: ErrorModel, size: Values, power: int, where: Values) -> EpsScale | None:
    """Name the error's form: additive if `size` is 1, proportional if it is PRED to `power`.

    Additive error on a natural-log Y is ``log-additive``. None is returned unless one form holds on
    all the records in `where`.
    """
    if not where.any():
        return None
    natural_log = model.log_base[where] == math.e
    if np.all(close(size, 1.0, _TOLERANCE)[where]):
        return "log-additive" if natural_log.all() else None if natural_log.any() else "additive"
    if natural_log.all():
        # SD/PRED on the log scale is, to first order, an additive SD on the original scale.
        matches = close(size, model.antilog(model.typical) ** -power, _TOLERANCE * power)
        return "additive" if np.all(matches[where]) else None
    matches = close(size, np.abs(model.typical[model.y]) ** power, _TOLERANCE * power)
    return "proportional" if np.all(matches[where]) and not model.log_base[where].any() else None


def _is_fixed_at_one(model: ErrorModel, number: int) -> bool:
    declared = model.variances.get((number, number))
    return declared is not None and declared.fixed and declared.initial == 1
