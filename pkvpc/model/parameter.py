"""A model parameter as a report presents it: its label, its role and the scale it acts on."""

import math
import re
from dataclasses import dataclass
from typing import Literal

Panel = Literal[
    "structural", "covariate", "between-subject", "between-occasion", "correlation", "residual"
]
ThetaScale = Literal["natural", "log", "logit"]
EtaScale = Literal["lognormal", "additive", "proportional", "logit", "boxcox", "scaled", "other"]
EpsScale = Literal["proportional", "additive", "log-additive", "scaled", "other"]
Scale = ThetaScale | EtaScale | EpsScale | Literal["covariance"]
ResidualForm = Literal[
    "proportional SD",
    "additive SD",
    "log-additive SD",
    "proportional variance",
    "additive variance",
    "log-additive variance",
]


@dataclass(frozen=True, kw_only=True)
class Role:
    """The function of a THETA, OMEGA or SIGMA in the model, as inferred from the code."""

    #: The section of the parameter table to which it belongs.
    panel: Panel
    #: The scale on which it acts. A residual variance has an `EpsScale`, even if it is an OMEGA of
    #: single-subject data; ``scaled`` is a variance fixed to 1 whose size comes from THETAs. Every
    #: off-diagonal element is a ``covariance``.
    scale: Scale
    #: If not empty, why only the raw estimate can be reported: the form in the code is not
    #: recognised, or is not one that is back-transformed.
    note: str = ""
    #: If not empty, how the comment contradicts the code. The code is followed.
    remark: str = ""
    #: The limits between which a logit keeps its variable, such as 0 and 100 for a percentage.
    limits: tuple[float, float] = (0.0, 1.0)
    #: For a THETA that is the SD of an ETA whose variance is fixed to 1, the scale of that ETA.
    eta_scale: EtaScale | None = None
    #: For a THETA listed among the variances, what it is, such as ``Box-Cox shape``. For a term of
    #: the residual error that covariates change, where it holds: ``at the reference of SEX``.
    meaning: str = ""
    #: The variable that a THETA gives or changes, or that an ETA acts on (``residual error``
    #: for one that multiplies an EPS).
    variable: str | None = None
    #: The variables that one covariate effect changes, if there are several.
    shared_by: tuple[str, ...] = ()
    #: The data items of a covariate effect, and the covariate value at which there is no effect.
    covariates: tuple[str, ...] = ()
    reference: float | None = None
    #: Set if exp(θ) is a ratio: for a ``category`` that the code selects, or per ``unit`` of the
    #: data item (which is also a category if the item is always 0 or 1).
    ratio: Literal["category", "unit"] | None = None
    #: The condition under which the parameter applies, as code: ``OCC == 2``.
    condition: str | None = None
    #: The form of a residual error THETA, after back-transformation. An SD's sign is irrelevant,
    #: unless it `is_signed`: added to another SD, as in ``W = THETA(4)*F + THETA(5)``.
    residual: ResidualForm | None = None
    is_signed: bool = False
    #: Whether a residual variance on a natural-log Y is in units of log10: ``LOG(10)*EPS(1)``.
    in_log10: bool = False
    #: For an additive or logit ETA, the THETA that, back-transformed by its own scale, is the
    #: variable's typical value.
    typical: str | None = None
    #: For an ETA of ``$LEVEL``, the data item between whose levels it varies, such as STUDY.
    level: str | None = None

    @property
    def form(self) -> str:
        """The first word of `residual`, or else of `scale`: ``additive`` for ``additive SD``."""
        return (self.residual or self.scale).partition(" ")[0]


@dataclass(frozen=True, kw_only=True)
class Parameter(Role):
    """A THETA or an element of OMEGA or SIGMA, with its role, label and declared values.

    `name` is its column in ``.ext``, and `index` its subscripts. `label_source` says where the
    label came from, and `written` is the name in the comment, with any remark or equation. In a
    SAME block, `same_as` names the element that is repeated.
    """

    name: str
    kind: str  # THETA, OMEGA or SIGMA
    index: tuple[int, ...]
    label: str
    label_source: Literal["comment", "name", "code", "index"]
    unit: str | None
    description: str
    written: str = ""
    initial: float | None
    lower: float
    upper: float
    fixed: bool
    same_as: str | None

    @property
    def is_covariance(self) -> bool:
        """Whether it is an off-diagonal element of OMEGA or SIGMA."""
        return self.index[0] != self.index[-1]

    @property
    def is_variance(self) -> bool:
        """Whether it is a diagonal element of OMEGA or SIGMA."""
        return self.kind != "THETA" and not self.is_covariance


def unlabelled(name: str) -> Parameter:
    """Make a `Parameter` from its name in ``.ext`` alone, for a run whose model cannot be read."""
    kind, index = name[:5], tuple(map(int, re.findall(r"\d+", name)))
    panels: dict[str, Panel] = {"THETA": "structural", "OMEGA": "between-subject"}
    is_covariance = index[0] != index[-1]
    return Parameter(
        name=name,
        kind=kind,
        index=index,
        panel="correlation" if is_covariance else panels.get(kind, "residual"),
        scale="covariance" if is_covariance else "other",
        label=name,
        label_source="index",
        unit=None,
        description="",
        initial=None,
        lower=-math.inf,
        upper=math.inf,
        fixed=False,
        same_as=None,
    )
