"""Refusing misspelt options, as NM-TRAN does, so that they cannot change a fit unnoticed."""

from difflib import get_close_matches

from pkvpc.errors import suggest
from pkvpc.nonmem.control import Option, Problem, Record

#: The words of ``$ESTIMATION`` that stand alone, with or without NO before them.
_SWITCHES = """INTERACTION LAPLACIAN LAPLACE POSTHOC LIKELIHOOD -2LOGLIKELIHOOD -2LLIKELIHOOD
    PREDICTION ABORT HABORT CENTERING ETABARCHECK FAST FO LNTWOPI OLNTWOPI NUMERICAL OMITTED PRIORC
    REPEAT1 REPEAT2 SLOW SORT STIELTJES THETABOUNDTEST OMEGABOUNDTEST SIGMABOUNDTEST TBOUNDTEST
    OBOUNDTEST SBOUNDTEST TBT OBT SBT"""
_TAKING_WORDS = ("METHOD", "MSFOUTFILE", "FILE", "FORMAT", "DELIM", "ORDER", "RANMETHOD", "MATRIX")
#: Of NONMEM's many options with a value, those that determine what is computed.
_DECISIVE = {"ESTIMATION": ("METHOD", "MAXEVALS", "EONLY"), "COVARIANCE": ("MATRIX",)}


def check_spelling(problem: Problem) -> None:
    """Refuse unknown records, unknown switches of ``$ESTIMATION``, and likely typing errors.

    Options with a value are checked only for being close to METHOD, MAXEVALS, EONLY or MATRIX.
    """
    for record in problem.records:
        record.require_known()
    for record in problem.all(*_DECISIVE):
        options = record.options_taking(*_TAKING_WORDS)
        for option, following in zip(options, (*options[1:], None), strict=False):
            has_value = option.value is not None or bool(following and following.key[:1].isdigit())
            if remedy := _remedy(record, option, has_value):
                cause = f"{option.key} is not an option of ${record.name}."
                raise record.error(cause, remedy=remedy, line=option.line)


def _remedy(record: Record, option: Option, has_value: bool) -> str | None:
    """The advice for an option that looks misspelt; None if the option is acceptable."""
    word, decisive = option.key.upper(), _DECISIVE[record.name]
    if option.means(*_TAKING_WORDS, *decisive) or not word[:1].isalpha():
        return None
    if has_value:
        return suggest(word, decisive) if get_close_matches(word, decisive, cutoff=0.75) else None
    known = [start + name for start in ("", "NO") for name in _SWITCHES.split()]
    if record.name != "ESTIMATION" or option.means(*known):
        return None
    return suggest(word, known) if get_close_matches(word, known) else "Check it, or remove it."
