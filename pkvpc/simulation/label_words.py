"""Fit the names that users give to categories, groups and regimens into sentences.

A name may be a proper noun, such as Japanese, so only everyday words lose their capital.
"""

import re
from collections.abc import Sequence

from pkvpc.formatting import listed

_GRADES = "normal|mild|moderate|severe|end-stage|impaired|reduced|low|medium|high"
_ADJECTIVES = re.compile(rf"(?i)({_GRADES}|male|female|fed|fasted|positive|negative)")
_GRADE = re.compile(rf"(?i)({_GRADES})( (to|or) ({_GRADES}))?")
_PEOPLE = (
    "adults|adolescents|children|infants|toddlers|neonates|newborns|men|women|males|females|"
    "patients|subjects|volunteers|participants"
)
_CONDITIONS = "impairment|function|dysfunction|insufficiency|failure|disease"
_EVERYDAY = re.compile(
    rf"(?i)({_GRADES}|{_PEOPLE}|male|female|fed|fasted|positive|negative|healthy|adult|elderly|"
    r"older|young|younger|obese|p(a?)ediatric|renal|hepatic|kidney|liver|heart|chronic)\b"
)


def uncapitalised(name: str) -> str:
    """Lower the first letter of a name that starts with an everyday word.

    >>> uncapitalised("Healthy adults"), uncapitalised("Japanese adults")
    ('healthy adults', 'Japanese adults')
    """
    return name[0].lower() + name[1:] if _EVERYDAY.match(name) and name[1].islower() else name


def are_people(name: str) -> bool:
    """Whether a group's name is a plural of people, such as "Healthy adults"."""
    return bool(re.fullmatch(rf"(?i)([\w-]+ )*({_PEOPLE})( (with|without|on|aged|of) .*)?", name))


def is_condition(name: str) -> bool:
    """Whether a group's name is that of a condition, such as "Renal impairment"."""
    return bool(re.fullmatch(rf"(?i)([\w-]+ )+({_CONDITIONS})", name)) and not are_people(name)


def is_grade(name: str) -> bool:
    """Whether a name grades a condition, as "Mild" does."""
    return bool(_GRADE.fullmatch(name))


def regimen_phrase(name: str) -> str:
    """Quote a regimen's name within a sentence, unless it is a dose or placebo.

    >>> regimen_phrase("25 mg"), regimen_phrase("Placebo"), regimen_phrase("By weight")
    ('25 mg', 'placebo', '“By weight”')
    """
    if name.lower() == "placebo":
        return "placebo"
    return name if name[:1].isdigit() else f"“{name}”"


def category_phrase(label: str, names: Sequence[str]) -> str:
    """Word a covariate that is in one of some categories. `label` is as within a sentence.

    >>> category_phrase("hepatic function", ["Normal"]), category_phrase("class", ["II", "III"])
    ('normal hepatic function', 'class II or III')
    >>> category_phrase("digoxin", ["No"]), category_phrase("study", ["Patients"])
    ('no digoxin', 'study “Patients”')
    """
    if all(map(_ADJECTIVES.fullmatch, names)):
        return f"{listed(map(uncapitalised, names), 'or')} {label}"
    if len(names) == 1 and names[0].lower() in ("yes", "no"):
        return label if names[0].lower() == "yes" else f"no {label}"
    quoted = (name if re.fullmatch(r"[A-Z\d.-]+", name) else f"“{name}”" for name in names)
    return f"{label} {listed(quoted, 'or')}"
