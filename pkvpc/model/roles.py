"""The role of every declared parameter, put together from what is found of each kind."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from pkvpc.model.error_model import ErrorModel
from pkvpc.model.error_roles import error_thetas, variance_role
from pkvpc.model.etas import Action, eta_action, eta_role
from pkvpc.model.graph import Graph
from pkvpc.model.parameter import Role
from pkvpc.model.thetas import SHAPE, UNUSED, theta_roles
from pkvpc.nonmem.parameters import Declared, DeclaredParameters

_NO_ERROR_MODEL = Role(panel="residual", scale="other", note="Y is not a prediction in the code.")


def find_roles(
    declared: DeclaredParameters,
    graph: Graph,
    *,
    errors: ErrorModel | None,
    single_subject: bool,
    covariates: Collection[str],
    levels: Mapping[int, str],
) -> dict[str, Role]:
    """Each parameter's role, by its name. `levels` has the data item of each ETA of ``$LEVEL``."""
    etas = {} if single_subject else graph.leaves("ETA")
    shared = _shared_by_occasions(declared.omegas)
    actions = {n: eta_action(eta, graph, by_occasion=n in shared) for n, eta in etas.items()}
    varying = [action.variable for action in actions.values() if action.variable]
    thetas = theta_roles(graph, covariates=covariates, varying=varying)
    if errors:
        thetas |= dict(error_thetas(errors, thetas))
    for shape in (theta for action in actions.values() for theta in action.shape):
        thetas[shape] = SHAPE
    by_number = {theta.detail: role for theta, role in thetas.items()}

    def role(each: Declared) -> Role:
        number = each.index[0]
        is_residual = each.kind == "SIGMA" or single_subject
        if each.kind == "THETA":
            return by_number.get(number, UNUSED)
        if each.is_covariance:
            return Role(panel="correlation", scale="covariance")
        if is_residual:
            return variance_role(errors, number) if errors else _NO_ERROR_MODEL
        action = actions.get(number, Action("other", None))
        found = eta_role(action, by_occasion=number in shared, thetas=thetas)
        return replace(found, level=levels.get(number))

    return _agreed({each.name: role(each) for each in declared.all}, declared)


def _shared_by_occasions(omegas: Collection[Declared]) -> set[int]:
    """The ETAs that may stand for occasions: they share a variance, or a comment says so."""
    repeated = {omega.same_as for omega in omegas}
    return {
        omega.index[0]
        for omega in omegas
        if not omega.is_covariance
        if omega.same_as or omega.name in repeated or re.search("(?i)[IB]OV|occas", omega.comment)
    }


def _agreed(roles: Mapping[str, Role], declared: DeclaredParameters) -> dict[str, Role]:
    """`roles`, with the first of SAME blocks, which alone is reported, speaking for them all."""
    agreed = dict(roles)
    for each in declared.all:
        own = roles[each.name]
        if not each.same_as or each.is_covariance or (own.note and not own.variable):
            continue
        first = agreed[each.same_as]
        if first.note and not first.variable:
            agreed[each.same_as] = replace(own, condition=None)
        elif own.scale != first.scale:
            note = first.note or "The blocks that are SAME as this one act on other scales."
            agreed[each.same_as] = replace(first, note=note)
        elif own.typical != first.typical:
            agreed[each.same_as] = replace(first, typical=None)
    return agreed
