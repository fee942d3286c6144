"""Names as a user types them, in an option, a call or a file of settings."""

from collections.abc import Iterable


def names_in(given: str | Iterable[str]) -> list[str]:
    """The distinct names in a text with commas, or in several, in upper case.

    >>> names_in("cl, v"), names_in(["CL,V", "cl"])
    (['CL', 'V'], ['CL', 'V'])
    """
    text = given if isinstance(given, str) else ",".join(given)
    return list(dict.fromkeys(filter(None, map(str.strip, text.upper().split(",")))))


def names_endpoint(wanted: str, *names: str) -> bool:
    """Whether `wanted` is one of an endpoint's `names`: its code, its name or its label.

    >>> names_endpoint("cmt=2.0", "2", "CMT 2", "Parent"), names_endpoint("3", "2", "CMT 2")
    (True, False)
    """

    def words(text: str) -> list[str]:
        return text.upper().replace("=", " ").removesuffix(".0").split()

    return words(wanted) in map(words, names)


def parameter_name(typed: str) -> str:
    """A parameter as a ``.ext`` file names it.

    >>> parameter_name("theta(2)"), parameter_name("Omega(1, 1)")
    ('THETA2', 'OMEGA(1,1)')
    """
    name = typed.upper().replace(" ", "")
    return name.replace("(", "").replace(")", "") if name.startswith("THETA") else name
