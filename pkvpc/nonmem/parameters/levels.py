"""Read ``$LEVEL``, which names the ETAs that groups of subjects share."""

import re

from pkvpc.nonmem.control import Problem


def read_nesting(problem: Problem) -> dict[str, dict[int, int]]:
    """For each level's data item, map the numbers of its ETAs to those of the ETAs nested in them.

    ``$LEVEL SITE=(3[1],4[2])`` gives ``{"SITE": {3: 1, 4: 2}}``, as does ``SITE=(3 TO 4[1])``.
    """
    levels: dict[str, dict[int, int]] = {}
    for option in (option for record in problem.all("LEVEL") for option in record.options):
        pairs = levels.setdefault(option.key.upper(), {})
        for outer, inner in re.findall(r"([^,(\[\]]+)\[([^\]]*)\]", option.value or ""):
            shared, nested = _numbers(outer), _numbers(inner)
            if len(nested) == 1:  # it goes on in the same steps
                nested = range(nested[0], nested[0] + shared.step * len(shared), shared.step)
            pairs |= dict(zip(shared, nested, strict=False))
    return levels


def _numbers(text: str) -> range:
    """The numbers that ``3``, ``3:5`` or ``3 TO 9 BY 2`` stands for."""
    found = re.search(r"(?i)(\d{1,4})(?: *(?:TO|:) *(\d{1,4})(?: *BY *(-?\d{1,4}))?)? *$", text)
    if not found:
        return range(0)
    first, step = int(found[1]), int(found[3] or 1) or 1
    return range(first, int(found[2] or first) + (1 if step > 0 else -1), step)
