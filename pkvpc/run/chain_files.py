"""Finding the chains of a Bayesian run, which NONMEM ran one by one, in a folder."""

from pathlib import Path

from pkvpc.errors import REFUSALS
from pkvpc.nonmem.control import parse_control
from pkvpc.nonmem.estimation import is_chain
from pkvpc.nonmem.listing.preamble import split_listing
from pkvpc.run.folders import entries
from pkvpc.run.pairing import Pair, Pairing
from pkvpc.text import read_text


def find_chains(folder: Path) -> list[Pair]:
    """List the runs in `folder` and its subfolders, if they could be the chains of one run.

    They could if several of them sample a posterior, and no other has estimated anything. The
    others may draw initial values (``METHOD=CHAIN``), or be the template of the chains.
    """
    chains: dict[Path | None, Pair] = {}
    for place in (folder, *filter(Path.is_dir, entries(folder))):
        for control, listing in Pairing(place).runs():
            methods = _methods(control, listing)
            is_template = place == folder and control and control.stem == folder.name
            if any(method.startswith(("BAY", "NUT")) for method in methods):
                if listing or not is_template:
                    chains[listing or control] = control, listing
            elif methods:
                return []
    return list(chains.values()) if len(chains) > 1 else []


def _methods(control: Path | None, listing: Path | None) -> list[str]:
    """The METHOD of each ``$ESTIMATION`` record other than CHAIN, or "" where it names none."""
    file = control or listing
    assert file
    try:
        text = read_text(file) if control else split_listing(read_text(file)).control_text
        problems = parse_control(text or "", file=file).problems
    except REFUSALS:
        return [""]
    return [
        (((option := record.option("METHOD")) and option.value) or "").upper()
        for problem in problems
        for record in problem.all("ESTIMATION")
        if not is_chain(record)
    ]
