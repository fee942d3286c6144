"""``$SUBROUTINES`` and ``$MODEL``: which of PREDPP's models, with which compartments."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from pkvpc.formatting import counted, listed
from pkvpc.nonmem.control import Problem, expand, unquote

MAX_COMPARTMENTS = 999  # PREDPP's own limit

# The library models: whether there is a depot, and how many compartments there are beside it.
_LIBRARY = {
    1: (False, 1),
    2: (True, 1),
    3: (False, 2),
    4: (True, 2),
    10: (False, 1),
    11: (False, 3),
    12: (True, 3),
}
_ATTRIBUTES = ("INITIALOFF", "NOOFF", "NODOSE", "EQUILIBRIUM", "EXCLUDE")
_DEFAULTS = ("DEFDOSE", "DEFOBSERVATION")
_USER_ROUTINES = "PRED PK ERROR DES AES MODEL MIX INFN PRIOR CONTR CCONTR CRIT SPTWO USMETA OTHER"
_WORD = re.compile(r""""[^"]*"|'[^']*'|[^\s,()]+""")


@dataclass(frozen=True)
class Compartment:
    """A compartment, with its attributes of ``$MODEL`` spelt in full."""

    number: int
    name: str
    attributes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Structure:
    """The kind of model. `advan` is None for ``$PRED``, which has no compartments."""

    advan: int | None
    trans: int | None
    compartments: tuple[Compartment, ...]
    user_routines: tuple[str, ...]  # those of $SUBROUTINES that are Fortran files, such as INFN
    description: str = ""

    @property
    def default_dose(self) -> int:
        """The compartment that a dose with no CMT enters."""
        dosed = [each for each in self.compartments if "NODOSE" not in each.attributes]
        return _default(dosed, "DEFDOSE", "DEPOT")

    @property
    def default_observation(self) -> int:
        """The compartment that an observation with no CMT reads."""
        return _default(self.compartments, "DEFOBSERVATION", "CENTRAL")


def has_prior(problem: Problem) -> bool:
    """Whether `problem` has a prior, as a record or as a routine."""
    return bool(problem.first("PRIOR")) or "PRIOR" in _user_routines(problem)


def _user_routines(problem: Problem) -> tuple[str, ...]:
    """The routines that ``$SUBROUTINES`` takes from Fortran files."""
    return tuple(
        name
        for option in problem.options("SUBROUTINES")
        if option.value and (name := expand(option.key, _USER_ROUTINES.split()))
    )


def read_structure(problem: Problem, *, assigned: Collection[str] = ()) -> Structure:
    """The structure of `problem`. `assigned` names the variables of ``$PK``, to find lag times."""
    routines = _user_routines(problem)
    if (advan := _advan(problem)) is None:
        where = "$PRED" if problem.first("PRED") else "Fortran"
        return Structure(None, None, (), routines, f"model written in {where}")
    compartments = _library_compartments(advan) or read_compartments(problem)
    trans = _routine_number("TRA(?:NS?)?", problem) or 1
    structure = Structure(advan, trans, compartments, routines)
    return replace(structure, description=_describe(structure, assigned))


def uses_predpp(problem: Problem) -> bool:
    """Whether the model is built on an ADVAN, not on ``$PRED``. Only the first problem says."""
    return _advan(problem) is not None


def read_compartments(problem: Problem) -> tuple[Compartment, ...]:
    """The compartments of ``$MODEL``, named COMPn where it gives no name."""
    given: list[list[str]] = []
    count = 0
    for record in problem.all("MODEL"):
        text = re.sub(r"(?i)\b(COM\w*) +(?!COM|NC|NP|NE|I_SS)(?=[A-Z])", r"\1=", record.code)
        lines = (replace(record.lines[0], code=text),)
        for option in replace(record, lines=lines).options:
            if option.means("COMPARTMENT"):
                given.append(_WORD.findall((option.value or "").upper()))
        if total := re.search(r"(?i)\bNC(?:M|O[A-Z]*)[\s=]*([0-9]+)", text):
            count = int(total[1][:9])
        if max(count, len(given)) > MAX_COMPARTMENTS:
            raise record.error(
                f"$MODEL has more than {MAX_COMPARTMENTS} compartments.",
                remedy="Check NCOMPARTMENTS.",
            )
    given += [[]] * (count - len(given))
    return tuple(_compartment(number, words) for number, words in enumerate(given, start=1))


def _compartment(number: int, words: list[str]) -> Compartment:
    meanings = [expand(word, _ATTRIBUTES + _DEFAULTS * (len(word) > 3)) for word in words]
    name = unquote(words[0]) if words and not meanings[0] else f"COMP{number}"
    return Compartment(number, name, frozenset(filter(None, meanings)))


def _default(compartments: Collection[Compartment], attribute: str, name: str) -> int:
    ranked = sorted(compartments, key=lambda c: (attribute not in c.attributes, c.name != name))
    return ranked[0].number if ranked else 1


def _advan(problem: Problem) -> int | None:
    return _routine_number("ADV(?:AN?)?", problem) or (1 if problem.first("PK") else None)


def _routine_number(keyword: str, problem: Problem) -> int | None:
    text = " ".join(record.code for record in problem.all("SUBROUTINES")).upper()
    match = re.search(rf"(?<![^\s,=]){keyword}[\s=]*([0-9]{{1,2}})(?![^\s,])", text)
    return int(match[1]) if match else None


def _library_compartments(advan: int) -> tuple[Compartment, ...]:
    depot, count = _LIBRARY.get(advan, (False, 0))
    peripheral = ["PERIPHERAL"] if count == 2 else ["PERIPHERAL1", "PERIPHERAL2"]
    names = ["DEPOT"] * depot + ["CENTRAL", *peripheral][:count]
    return tuple(Compartment(number, name) for number, name in enumerate(names, start=1))


def _describe(structure: Structure, assigned: Collection[str]) -> str:
    advan = structure.advan
    features = []
    if advan in _LIBRARY:
        depot, count = _LIBRARY[advan]
        kind = f"{('one', 'two', 'three')[count - 1]}-compartment model"
        features += ["first-order absorption"] * depot
        features += ["Michaelis-Menten elimination"] * (advan == 10)
    else:
        kind = "general linear model" if advan in (5, 7) else "differential-equation model"
        if structure.compartments:
            features.append(counted(len(structure.compartments), "compartment"))
    numbers = [compartment.number for compartment in structure.compartments]
    if lags := sum(f"ALAG{number}" in assigned for number in numbers):
        features.append("a lag time" if lags == 1 else "lag times")
    trans = f" TRANS{structure.trans}" if advan in _LIBRARY else ""
    return f"{kind}{' with ' if features else ''}{listed(features)} (ADVAN{advan}{trans})"
