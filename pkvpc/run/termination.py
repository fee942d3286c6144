"""How a run ended, and which of its steps holds the estimates to report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pkvpc.nonmem.listing import Listing, Step
from pkvpc.nonmem.listing.values import Minimization

Status = Literal["finished", "incomplete", "crashed", "simulation", "not run"]

_NOT_COMPARABLE = {
    "SAEM": "It is SAEM's own likelihood function, which cannot be compared between models or "
    "with a FOCE or importance-sampling value.",
    "BAYES": "It is an average over MCMC samples, which cannot be compared with a FOCE value.",
    "NUTS": "It is an average over NUTS samples, which cannot be compared with a FOCE value.",
    "DESIGN": "It is the $DESIGN criterion, not a likelihood.",
}


@dataclass(frozen=True)
class Termination:
    """How a run ended.

    Attributes
    ----------
    status, message
        The status, and NONMEM's termination message or error.
    step
        The step whose estimates are reported. Only a finished run has one.
    estimated
        Whether those values were estimated, and not only evaluated.
    """

    status: Status
    message: str = ""
    step: Step | None = None
    estimated: bool = False


def listing_outcome(listing: Listing) -> Termination:
    """Determine from a listing whether the run finished, crashed, is incomplete or simulated."""
    errors = "\n".join(listing.errors)
    stopped: Status = "crashed" if errors or listing.ending == "closed" else "incomplete"
    if not listing.problems:
        return Termination(stopped, errors)
    simulating = {problem.number for problem in listing.problems if problem.simulates}
    steps = reported_steps(listing.steps, simulating=simulating)
    if failed := next((step for step in last_search_onwards(steps) if step.aborted), None):
        words = [failed.termination, *(e for e in failed.errors if e not in failed.termination)]
        return Termination("crashed", "\n".join(words).strip())
    if listing.ending == "open" and (steps or not errors):
        return Termination("incomplete", errors)
    if not steps:
        simulated = simulating and not errors and listing.ending != "killed"
        return Termination("simulation" if simulated else stopped, errors)
    if steps[-1].estimates is None:
        return Termination(stopped, errors or steps[-1].termination)
    return finished(steps)


def finished(steps: list[Step]) -> Termination:
    """Return the `Termination` of a run that ended with estimates, from its reported `steps`."""
    search = last_search_onwards(steps)[0]
    estimated = search.method.estimates and not search.is_idle
    return Termination("finished", search.termination, steps[-1], estimated=estimated)


def reported_steps(steps: tuple[Step, ...], *, simulating: set[int]) -> list[Step]:
    """Select the steps of the problem to report on. The last of them holds its results.

    That problem is the last one that estimates, preferably from real data, or else the last that
    evaluates. `simulating` has the numbers of the problems with ``$SIMULATION``; an evaluation in
    one of these fits nothing, and is never chosen.
    """
    usable = [
        step
        for step in steps
        if step.method.code != "CHAIN" and (step.method.estimates or step.problem not in simulating)
    ]
    if not usable:
        return []
    chosen = max(
        reversed(usable),
        key=lambda step: (
            step.method.estimates,
            step.problem not in simulating,
            step.method.code != "DESIGN",
        ),
    )
    return [
        step
        for step in steps
        if (step.problem, step.subproblem) == (chosen.problem, chosen.subproblem)
        and step.method.code != "CHAIN"
        and (step.method.code == "DESIGN") == (chosen.method.code == "DESIGN")
    ]


def last_minimization(steps: tuple[Step, ...]) -> Minimization:
    """Return how the last step that estimates parameters ended, or "none"."""
    return next((step.minimization for step in reversed(steps) if step.method.estimates), "none")


def last_ofv(steps: tuple[Step, ...], outcome: Termination) -> tuple[float | None, str]:
    """Return a run's last OFV, and why it cannot be compared with other runs' (or else "")."""
    last = next((step for step in reversed(steps) if step.ofv is not None), None)
    if last is None:
        return None, ""
    if last.nonparametric_ofv is not None:
        return last.nonparametric_ofv, "It is the value of the nonparametric step."
    if outcome.status == "simulation":
        return last.ofv, "It was evaluated on simulated data."
    if outcome.step is None:
        return last.ofv, "The run gave no final estimates."
    notes = ["" if last.method.gives_likelihood else _NOT_COMPARABLE[last.method.code]]
    if last is not outcome.step:
        notes.append(f"It comes from a step of problem {last.problem}, not from the one reported.")
    return last.ofv, " ".join(notes).strip()


def last_search_onwards(steps: Sequence[Step]) -> Sequence[Step]:
    """Return the last step that estimates and the evaluations after it, which depend on it."""
    searches = [i for i, step in enumerate(steps) if step.method.estimates]
    return steps[searches[-1] if searches else -1 :]
