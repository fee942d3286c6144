"""Reading the estimation method and its options from ``$ESTIMATION``."""

from dataclasses import dataclass, replace
from typing import Literal

from pkvpc.engine.compiled_model import CompiledModel
from pkvpc.errors import SettingsError, UnsupportedError, suggest
from pkvpc.nonmem.control import expand, last_option
from pkvpc.nonmem.estimation import (
    CLASSICAL,
    EM_METHODS,
    estimation_options,
    exact_option,
    has_posthoc,
    is_minus_two_log,
    skips_prior,
    switched_on,
    whole_number,
)
from pkvpc.nonmem.parameters.priors import Prior, read_prior
from pkvpc.nonmem.structure import has_prior

Name = Literal["FO", "FOCE", "LAPLACE"]

_LABELS: dict[str, tuple[Name, bool]] = {
    "FO": ("FO", False),
    "FOCE": ("FOCE", False),
    "FOCEI": ("FOCE", True),
    "LAPLACE": ("LAPLACE", False),
    "LAPLACEI": ("LAPLACE", True),
}
# Options that change the objective function in ways that pkvpc lacks, unless they are set to 0.
_UNSUPPORTED = ("CENTERING", "STIELTJES", "OLNTWOPI")
_UNCONSTRAINED = 1e6  # with only such variances, NONMEM leaves out the ETAs' density
_SEED = 11456  # NONMEM's default
_REMEDY = "pkvpc computes FO, FOCE, Laplace, ITS, IMP, IMPMAP and SAEM; choose one with --method."


@dataclass(frozen=True)
class ObjectiveMethod:
    """An estimation method, with the options of ``$ESTIMATION`` that affect its results."""

    #: How the integral over the ETAs is approximated. For an EM method that samples, this is the
    #: approximation from which the fit starts.
    name: Name
    #: INTERACTION: whether the residual variances are computed at the EBEs, and not at ETA = 0.
    #: With FO, they gain the part that the ETAs add on average.
    interaction: bool = False
    #: POSTHOC: whether EBEs are computed after FO.
    posthoc: bool = False
    #: If not 0, the F_FLAG of every record: Y is a likelihood (1), or -2 times its log (2).
    flag: int = 0
    #: LNTWOPI: whether each continuous observation adds log 2π.
    has_constant: bool = False
    #: ETASTYPE=1: whether an ETA's statistics leave out the subjects on whom it has no effect.
    skips_idle_etas: bool = False
    #: The EM method, if it is one: ITS, IMP, IMPMAP or SAEM.
    em: str = ""
    #: SEED, for the methods that sample.
    seed: int = _SEED
    #: The prior whose penalty is part of the objective function.
    prior: Prior | None = None

    @property
    def label(self) -> str:
        """The method's standard abbreviation, such as FOCEI for FOCE with interaction."""
        return self.em or (f"{self.name}I" if self.interaction else self.name)

    @property
    def is_sampled(self) -> bool:
        """Whether the objective function is the marginal likelihood, by importance sampling."""
        return self.em not in ("", "ITS")

    @property
    def has_etas(self) -> bool:
        """Whether the method gives EBEs, which FO does only with POSTHOC."""
        return self.posthoc or self.name != "FO"


def read_method(
    compiled: CompiledModel,
    label: str | None = None,
    *,
    step: int = -1,
    with_prior: bool = True,
    with_levels: bool = False,
) -> ObjectiveMethod:
    """Read the estimation method of the ``$ESTIMATION`` record at position `step`.

    A `label` such as "FOCEI" replaces the record's method, but keeps its other options. Without
    `with_prior`, any prior is left out. A model with ``$LEVEL`` is refused unless `with_levels`
    says that the caller accounts for them. Raises UnsupportedError if pkvpc cannot compute that
    objective function.
    """
    problem = compiled.problem
    options = estimation_options(problem, step)

    def refusal(what: str, line: int | None, remedy: str = _REMEDY) -> UnsupportedError:
        cause = f"pkvpc does not compute the objective function of {what}."
        return UnsupportedError(cause, remedy=remedy, file=compiled.control.file, line=line)

    if not with_levels and (record := compiled.control.problems[0].first("LEVEL")):
        raise UnsupportedError(
            "pkvpc does not estimate nested random effects ($LEVEL).",
            remedy="Fit the model with NONMEM.",
            file=compiled.control.file,
            line=record.line,
        )
    if line := compiled.program().source.correlates_errors:
        raise refusal("correlated residual errors (CORRL2)", line, "Fit the model with NONMEM.")
    variances = [p for p in compiled.model.parameters if p.kind == "OMEGA" and p.is_variance]
    if variances and all(p.fixed and p.initial == _UNCONSTRAINED for p in variances):
        what = "unconstrained ETAs (every OMEGA 1E6 FIXED)"
        raise refusal(
            what, (problem.first("OMEGA") or problem.records[0]).line, "Fit the model with NONMEM."
        )
    method = ObjectiveMethod(
        "FO",
        posthoc=has_posthoc(problem, step),
        flag=2 if is_minus_two_log(problem, step) else int(compiled.model.is_likelihood),
        has_constant=bool(switched_on(options, "LNTWOPI")),
        skips_idle_etas=bool(switched_on(options, "ETASTYPE")),
    )
    if with_prior and not skips_prior(problem, step):
        first = compiled.control.problems[0]
        if has_prior(first) and not has_prior(problem):
            line = (first.first("PRIOR") or first.records[0]).line
            raise refusal("an earlier problem's prior", line, "Put the fit into that problem.")
        method = replace(method, prior=read_prior(problem, step))
        if method.prior and (option := exact_option(options, "PRIORC")) and option.value != "0":
            raise refusal("the option PRIORC", option.line, "Remove it; it only adds a constant.")
    if label is not None:
        if (key := label.upper().replace("-", "")) in EM_METHODS:
            return _em_method(compiled, method, key, step)
        if key not in _LABELS:
            known = [*_LABELS, *EM_METHODS]
            raise SettingsError(f"There is no method {label}.", remedy=suggest(key, known))
        return replace(method, name=_LABELS[key][0], interaction=_LABELS[key][1])
    if not problem.first("ESTIMATION"):
        raise refusal("a problem without $ESTIMATION", None)
    chosen = last_option(options, "METHOD")
    name = expand(chosen.value or "", [*CLASSICAL, *EM_METHODS]) if chosen else "0"
    if chosen and not name:
        raise refusal(f"METHOD={chosen.value}", chosen.line)
    for unknown in _UNSUPPORTED:
        if option := switched_on(options, unknown):
            raise refusal(f"the option {unknown}", option.line)
    if (second := last_option(options, "ETADER")) and second.value == "3":
        raise refusal("the option ETADER=3", second.line)
    if name in EM_METHODS:
        return _em_method(compiled, method, name, step)
    interaction = switched_on(options, "INTERACTION")
    if switched_on(options, "LAPLACIAN", "LAPLACE") and (
        CLASSICAL[name or "0"] == "FOCE" or not chosen
    ):
        return replace(method, name="LAPLACE", interaction=bool(interaction))
    if CLASSICAL[name or "0"] == "FOCE":
        return replace(method, name="FOCE", interaction=bool(interaction))
    if interaction and (record := compiled.control.problems[0].first("MIX")):
        raise refusal("a mixture by the first-order method with INTERACTION", record.line)
    return replace(method, interaction=bool(interaction))


def conditional_label(compiled: CompiledModel) -> str:
    """The closest classical method to the exact likelihood: FOCEI, or LAPLACEI if it is needed."""
    variables = compiled.model.graph.variables
    has_terms = compiled.model.is_likelihood or any(
        n in variables for n in ("F_FLAG", "YLO", "YUP")
    )
    return "LAPLACEI" if has_terms else "FOCEI"


def _em_method(
    compiled: CompiledModel, method: ObjectiveMethod, em: str, step: int
) -> ObjectiveMethod:
    """`method` as the EM method `em`, which implies INTERACTION unless that is switched off."""
    records, options = (
        compiled.problem.all("ESTIMATION"),
        estimation_options(compiled.problem, step),
    )
    is_laplace = conditional_label(compiled) == "LAPLACEI" or (
        em == "ITS" and switched_on(options, "LAPLACIAN", "LAPLACE")
    )
    is_said = last_option(options, "INTERACTION", "NOINTERACTION")
    return replace(
        method,
        name="LAPLACE" if is_laplace else "FOCE",
        interaction=not is_said or bool(switched_on(options, "INTERACTION")),
        em=em,
        seed=whole_number(records[step], exact_option(options, "SEED"), _SEED)
        if records
        else _SEED,
    )
