"""Joining the chains of a Bayesian run into one run."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pkvpc.errors import REFUSALS, InputError
from pkvpc.formatting import listed
from pkvpc.nonmem.compare import differences
from pkvpc.nonmem.control import Problem
from pkvpc.nonmem.estimation import estimation_options, skips_prior
from pkvpc.nonmem.parameters.matrices import read_matrix
from pkvpc.nonmem.parameters.thetas import read_thetas
from pkvpc.run.fit import Fit
from pkvpc.run.posterior import Posterior

if TYPE_CHECKING:
    from pkvpc.run.run import Run

_PRIOR_RECORDS = ("PRIOR", "THETAP", "THETAPV", "OMEGAP", "OMEGAPD", "SIGMAP", "SIGMAPD")
_PRIOR_OPTIONS = ("OLKJDF", "SLKJDF", "OVARF", "SVARF", "TTDF")


def joined(name: str, chains: Sequence[Run]) -> Run:
    """One run from the runs of its `chains`. Refuses runs that do not sample one posterior.

    The estimates are the means of all samples. The listing and the tables are those of the first
    chain that has tables, since NONMEM computed them at that chain's own means.
    """
    for other in chains[1:]:
        if aspects := _differences(chains[0], other):
            raise InputError(
                f"{chains[0].name} and {other.name} differ in their {listed(aspects)}, so they are "
                "not chains of one run.",
                remedy="Name one of them, or give each run's chains a folder of their own.",
                file=other.files.control or other.files.listing,
            )
    used, samples, left_out = list["Run"](), dict[str, pd.DataFrame](), list[str]()
    for chain, label in zip(chains, _labels(chains), strict=True):
        own = chain.fit.posterior and chain.fit.posterior.samples.droplevel("chain")
        if own is None:
            why = _why_no_samples(chain.fit)
        elif twin := next((key for key, each in samples.items() if each.equals(own)), ""):
            why = f"its samples were those of {twin}"
        else:
            used.append(chain)
            samples[label] = own
            continue
        left_out.append(f"The chain {label} was not used, as {why}.")
    if not used:
        raise InputError(
            " ".join(["No chain has posterior samples.", *left_out]),
            remedy="Wait for the chains to finish and keep their .ext files, or name one chain.",
            file=chains[0].files.folder,
        )
    first = next(filter(_has_tables, used), used[0])
    used.sort(key=lambda chain: chain is not first)
    posterior = Posterior(pd.concat(samples, names=["chain"]), tuple(left_out))
    fit = _pooled([chain.fit for chain in used], posterior)
    return replace(first, files=replace(first.files, name=name), fit=fit, chains=tuple(used))


def _why_no_samples(fit: Fit) -> str:
    if not fit.step:
        return "it did not finish"
    if fault := next((text for text in fit.mismatches if ".ext " in text.lower()), ""):
        return f"its .ext file was set aside. {fault.removesuffix('.')}"
    return "its .ext file held too few samples"


def _labels(chains: Sequence[Run]) -> list[str]:
    """The chains' names, or those of their folders if the names repeat."""
    names = [chain.name for chain in chains]
    if len(set(names)) == len(names):
        return names
    return [f"{chain.files.folder.name}/{chain.name}" for chain in chains]


def _has_tables(chain: Run) -> bool:
    with suppress(*REFUSALS):
        return bool(chain.tables.usable)
    return False


def _differences(first: Run, second: Run) -> list[str]:
    """The aspects in which two runs differ that change the posterior distribution."""
    if first.streams.ran is None or second.streams.ran is None:
        return []
    found: list[str] = [
        aspect
        for pair in zip(first.control.problems, second.control.problems, strict=False)
        for aspect in differences(*pair)
        if aspect not in ("initial values", "estimation", "tables")
    ]
    if _prior(first.problem) != _prior(second.problem):
        found.append("priors, bounds or fixed values")
    counts = [(fit.n_records, fit.n_observations) for fit in (first.fit, second.fit) if fit.step]
    if len(set(counts)) > 1 or len({_data(first), _data(second)} - {None}) > 1:
        found.append("data")
    return list(dict.fromkeys(found))


def _data(chain: Run) -> bytes | None:
    with suppress(*REFUSALS):
        return chain.dataset.records.drop(columns="line").to_numpy(float).tobytes()
    return None


def _prior(problem: Problem) -> Hashable:
    """All that a problem says about its parameters, except their initial values."""
    matrices = (each for kind in ("OMEGA", "SIGMA") for each in read_matrix(problem.all(kind)))
    declared = [
        (each.index, each.lower, each.upper, each.initial if each.fixed else None)
        for each in (*read_thetas(problem.all("THETA")), *matrices)
    ]
    records = ["".join(record.code.upper().split()) for record in problem.all(*_PRIOR_RECORDS)]
    options = {each.key.upper(): each.value for each in estimation_options(problem)}
    return (*declared, *records, *map(options.get, _PRIOR_OPTIONS), skips_prior(problem))


def _pooled(fits: Sequence[Fit], posterior: Posterior) -> Fit:
    """The first of `fits`, with the results that all chains give together."""
    first, samples = fits[0], posterior.samples
    assert first.step
    assert first.estimates is not None
    estimates = first.estimates.copy()
    drawn = samples.filter(estimates.index).loc[:, lambda frame: frame.nunique() > 1]
    scaled = pd.DataFrame({name: _sd_or_correlation(samples, name) for name in drawn})
    moments = {"estimate": drawn.mean(), "se": drawn.std()}
    estimates.update(pd.DataFrame(moments | {"sd_corr": scaled.mean(), "sd_corr_se": scaled.std()}))
    # A SAME block repeats its first, and would make the matrix singular.
    columns = pd.Index([each.to_numpy().tobytes() for _, each in drawn.items()])
    distinct = drawn.loc[:, ~columns.duplicated()]
    eigenvalues = np.linalg.eigvalsh(distinct.corr()).tolist() if distinct.size else []
    ofv = float(samples["OFV"].mean())
    step = replace(first.step, ofv=ofv)
    etas = _mean([fit.etas for fit in fits])
    etas["etabar_p"] = 2 * ndtr(-(etas["etabar"] / etas["etabar_se"]).abs())
    individuals = [fit.individuals for fit in fits if fit.individuals is not None]
    return replace(
        first,
        posterior=posterior,
        estimates=estimates,
        step=step,
        steps=tuple(step if each is first.step else each for each in first.steps),
        ofv=ofv if first.ofv == first.step.ofv else first.ofv,
        minimization=next(
            (fit.minimization for fit in fits if fit.minimization == "terminated"),
            first.minimization,
        ),
        correlation=distinct.corr(),
        covariance_matrix=distinct.cov(),
        eigenvalues=tuple(eigenvalues),
        condition_number=eigenvalues[-1] / eigenvalues[0]
        if min(eigenvalues, default=0) > 0
        else None,
        condition_computed=True,
        etas=etas,
        epsilons=_mean([fit.epsilons for fit in fits]),
        individuals=_mean(individuals).assign(ID=individuals[0]["ID"]) if individuals else None,
        warnings=tuple(dict.fromkeys(text for fit in fits for text in fit.warnings)),
        mismatches=tuple(text for fit in fits for text in fit.mismatches),
        used=tuple(path for fit in fits for path in fit.used),
    )


def _mean(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames).groupby(level=0).mean()


def _sd_or_correlation(samples: pd.DataFrame, name: str) -> pd.Series:
    """The samples of an element of OMEGA or SIGMA as an SD or a correlation; NaN for a THETA."""
    if name.startswith("THETA"):
        return samples[name] * np.nan
    kind, (row, column) = name[:5], name[6:-1].split(",")
    spread = np.sqrt(samples[f"{kind}({row},{row})"] * samples[f"{kind}({column},{column})"])
    return np.sqrt(samples[name]) if row == column else samples[name] / spread
