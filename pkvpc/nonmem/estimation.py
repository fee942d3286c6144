"""Read the ``$ESTIMATION`` options that apply to a step, including inherited ones."""

import re

from pkvpc.nonmem.control import Option, Problem, Record, last_option

#: The values of METHOD that select a classical (not EM or Bayesian) method.
CLASSICAL = {"0": "FO", "ZERO": "FO", "1": "FOCE", "CONDITIONAL": "FOCE"}
#: The values of METHOD that select an expectation-maximisation (EM) method.
EM_METHODS = ("ITS", "IMP", "IMPMAP", "SAEM")
_MINUS_TWO_LOG = ("-2LOGLIKELIHOOD", "-2LLIKELIHOOD")
LIKELIHOODS = ("LIKELIHOOD", *_MINUS_TWO_LOG)
#: The options whose value may follow without ``=``.
WITH_VALUE = (
    *("METHOD", "MAXEVALS", "MCETA", "MSFOUTFILE", "ETASTYPE", "ETADER", "FNLETA"),
    *("NITER", "NBURN", "ISAMPLE", "EONLY", "SEED", "AUTO"),
)
_SAMPLES = 300  # NONMEM's default for importance sampling
_MOST_CHAINS = 10


def estimation_options(problem: Problem, step: int = -1) -> tuple[Option, ...]:
    """Return the options of the ``$ESTIMATION`` record at index `step`, inherited ones first."""
    records = problem.all("ESTIMATION")
    used = records[: range(len(records))[step] + 1] if records else ()
    return tuple(option for record in used for option in record.options_taking(*WITH_VALUE))


def switched_on(options: tuple[Option, ...], *names: str) -> Option | None:
    """Return the last option that is one of `names`, if it is switched on, and otherwise None.

    It is off if its value is 0, or if its negation, such as NOINTERACTION, comes later.
    """
    option = last_option(options, *names, *(f"NO{name}" for name in names))
    return option if option and option.means(*names) and option.value != "0" else None


def whole_number(record: Record, option: Option | None, default: int) -> int:
    """The value of an option that must be a whole number, or `default` if the option is absent."""
    if option is None:
        return default
    if not re.fullmatch(r"\d{1,12}", option.value or ""):
        raise record.error(
            f"{option.key.upper()} needs a whole number.",
            remedy=f"Write it as {option.key.upper()}={default}.",
            line=option.line,
        )
    return int(option.value or "")


def exact_option(options: tuple[Option, ...], name: str) -> Option | None:
    """Return the last option that is spelt `name` in full, as ISAMPLE must be, or None."""
    return next((option for option in reversed(options) if option.key.upper() == name), None)


def samples_asked(problem: Problem, step: int = -1) -> int:
    """ISAMPLE, the samples for each subject, of an importance-sampling step.

    A value that an earlier step gives for SAEM or a chain means something else, and is passed over.
    """
    given = exact_option(estimation_options(problem, step), "ISAMPLE")
    n = whole_number(problem.all("ESTIMATION")[step], given, _SAMPLES)
    return n if n > _MOST_CHAINS else _SAMPLES


def has_posthoc(problem: Problem, step: int = -1) -> bool:
    """Whether POSTHOC applies to `step`, and the problem's last FNLETA does not turn it off."""
    final = last_option(estimation_options(problem), "FNLETA")
    is_asked = switched_on(estimation_options(problem, step), "POSTHOC")
    return bool(is_asked) and not (final and final.value == "0")


def is_minus_two_log(problem: Problem, step: int = -1) -> bool:
    """Whether ``$ESTIMATION -2LL`` applies, so that every Y is -2 times a log likelihood."""
    given = last_option(estimation_options(problem, step), *LIKELIHOODS, "PREDICTION")
    return given is not None and given.means(*_MINUS_TWO_LOG)


def skips_prior(problem: Problem, step: int = -1) -> bool:
    """Whether NOPRIOR=1 applies. It must be spelt in full, as NOPR could be NOPREDICTION."""
    said = [o.value for o in estimation_options(problem, step) if o.key.upper() == "NOPRIOR"]
    return said[-1:] == ["1"]


def is_chain(record: Record) -> bool:
    """Whether the method is CHAIN, whose FILE holds initial values and not a step's output."""
    return any((option.value or "").upper() == "CHAIN" for option in record.options)
