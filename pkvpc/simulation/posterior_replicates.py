"""Simulating the replicates of a Bayesian run, each at its own draw from the posterior."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from pkvpc.engine.engine import Batch
from pkvpc.errors import DataError
from pkvpc.formatting import counted
from pkvpc.jobs.workers import available_cores
from pkvpc.run.run import Run
from pkvpc.simulation.uncertainty import parameter_draws

#: `Engine.simulate` or `Simulator.simulate`, to be called with keywords only.
Simulate = Callable[..., Iterator[Batch]]

_PER_THREAD = 8  # replicates in a batch
_MOST_UNSOLVED = 0.005  # of all simulated subjects, as for replicates at one set of values


def from_posterior(run: Run, simulate: Simulate) -> Simulate:
    """Make `simulate` take each replicate's parameter values from the run's posterior samples.

    For a run that has none, it is returned as it is. A replicate's draw and its random numbers
    depend on the seed and on its number alone.
    """
    if run.fit.posterior is None:
        return simulate

    def posterior(*, n: int, seed: int, jobs: int | None = None, **options: Any) -> Iterator[Batch]:
        draws, threads = parameter_draws(run, n=n, seed=seed % 2**64), jobs or available_cores()
        options |= {"into": None, "n": 1, "jobs": 1}

        def start(number: int) -> Iterator[Batch]:
            own = np.random.SeedSequence([seed % 2**64, number]).generate_state(1, np.uint64)[0]
            return simulate(**options | {"values": draws.at(number), "seed": int(own)})

        def batches() -> Iterator[Batch]:
            unsolved, size = 0, _PER_THREAD * threads
            with ThreadPoolExecutor(threads) as pool:
                for first in range(0, n, size):
                    started = [start(number) for number in range(first, min(first + size, n))]
                    batch = _joined(list(pool.map(_only, started)), first)
                    unsolved += batch.unsolved
                    if unsolved > max(_MOST_UNSOLVED * n * batch.subpopulations.shape[1], 1):
                        raise _too_many(unsolved)
                    yield batch

        start(0)  # raises a fault in the options now, as `simulate` does
        return batches()

    return posterior


def _only(batches: Iterator[Batch]) -> Batch:
    (batch,) = batches
    return batch


def _joined(batches: Sequence[Batch], first: int) -> Batch:
    """One batch from those of single replicates, of which the first has the number `first`."""
    one = batches[0]

    def stacked(field: str) -> dict[str, np.ndarray]:
        parts = [getattr(each, field) for each in batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    arrays = {
        field: np.concatenate([getattr(each, field) for each in batches])
        for field in ("etas", "subpopulations", "curves")
        if getattr(one, field) is not None
    }
    return replace(
        one,
        first=first,
        values=stacked("values"),
        items=stacked("items"),
        events={code: [each.events[code][0] for each in batches] for code in one.events},
        redraws=sum(each.redraws for each in batches),
        unsolved=sum(each.unsolved for each in batches),
        **arrays,
    )


def _too_many(unsolved: int) -> DataError:
    return DataError(
        f"At the posterior samples, {counted(unsolved, 'simulated subject')} could not be solved, "
        "and replacing so many could bias the check.",
        remedy="Look for extreme samples in the trace plots, and for priors that allow them.",
    )
