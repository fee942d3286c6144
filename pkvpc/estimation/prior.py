"""The penalty that an NWPRI prior adds to the OFV, without its constants, as in NONMEM.

For THETAs with the prior means m and covariance matrix V, it is (θ − m)ᵀ V⁻¹ (θ − m). For a block Ω
with the prior value Ω₀ and ν degrees of freedom, it is ν (tr Ω₀Ω⁻¹ + log |Ω|), which is lowest at
Ω₀ and weighs as much as ν more subjects whose ETAs are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pkvpc.engine.values import ParameterValues
from pkvpc.nonmem.parameters.priors import Prior


@dataclass(frozen=True, eq=False)
class Penalty:
    """A prior's term of the OFV, with its gradient and half its expected Hessian."""

    value: float
    gradient: np.ndarray
    information: np.ndarray


def penalty(prior: Prior | None, values: ParameterValues, by: Sequence[str]) -> Penalty:
    """Compute the penalty at `values`, with derivatives by the parameters named in `by`.

    It is 0 without a prior. A block that is singular, as when it is fixed at 0, adds nothing.
    """
    value, gradient, information = 0.0, np.zeros(len(by)), np.zeros((len(by), len(by)))
    if prior is None:
        return Penalty(value, gradient, information)
    place = {name: k for k, name in enumerate(by)}
    gaps, precision = (
        values.thetas[: len(prior.means)] - prior.means,
        np.linalg.inv(prior.covariance),
    )
    own = [n for n in range(len(gaps)) if f"THETA{n + 1}" in place]
    at = [place[f"THETA{n + 1}"] for n in own]
    value += gaps @ precision @ gaps
    gradient[at] = 2 * (precision @ gaps)[own]
    information[np.ix_(at, at)] = precision[np.ix_(own, own)]
    for block in prior.variances:
        rows = slice(block.first - 1, block.first - 1 + len(block.mode))
        matrix = (values.omega if block.kind == "OMEGA" else values.sigma)[rows, rows]
        sign, log_determinant = np.linalg.slogdet(matrix)
        if not sign > 0:
            continue
        inverse = np.linalg.inv(matrix)
        value += block.df * (np.sum(block.mode * inverse) + log_determinant)
        elements = [(place[name], i, j) for name, i, j in block.names() if name in place]
        k, i, j = np.array(elements, dtype=int).reshape(-1, 3).T
        copies = 1 + (i != j)
        gradient[k] = block.df * copies * (inverse - inverse @ block.mode @ inverse)[i, j]
        products = (
            inverse[np.ix_(i, i)] * inverse[np.ix_(j, j)]
            + inverse[np.ix_(i, j)] * inverse[np.ix_(j, i)]
        )
        information[np.ix_(k, k)] = block.df / 4 * np.outer(copies, copies) * products
    return Penalty(float(value), gradient, information)
