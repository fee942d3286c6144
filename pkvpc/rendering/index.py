"""A project's page: the log and the tree of many runs, with a link to each run's report."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from pkvpc.errors import PkvpcError
from pkvpc.evaluation import run_log
from pkvpc.formatting import counted
from pkvpc.rendering.extension import EXTENSION
from pkvpc.resources import TEMPLATES
from pkvpc.tables import comparison

_FORMATS = {".html": "HTML", ".pdf": "PDF", ".docx": "Word", ".pptx": "Slides"}
_NUMBERS = ("OFV", "ΔOFV", "Δdf", "p-value", "Parameters", "AIC", "Condition number")
_COLUMNS = ("Description", "OFV", "Reference", *_NUMBERS[1:-1], "Minimisation", "Covariance step")
_LANE, _WIDEST_TREE = 12, 150  # pixels
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Run log</title>
<style>
{style}</style>
<main class="pk-project">
<h1>Run log</h1>
<p>{summary}</p>
{failures}<div class="pk-table" id="tbl-run-log"><div tabindex="0"><table>
<thead><tr>{headings}</tr></thead>
<tbody>
{rows}
</tbody>
</table></div>
<p class="pk-note">Each run is joined to the run that it was based on, which is its reference. A run
with no parent here has the first run as its reference. Filled circles: successful minimisation.
OFV: objective function value; Δdf: difference in the number of estimated parameters; AIC: Akaike
information criterion. {not_compared}</p></div>
</main>
<script>
{script}</script>
</html>
"""


def index_page(
    log: pd.DataFrame,
    documents: Mapping[str, Sequence[Path]],
    flags: Mapping[str, Sequence[object]],
    failed: Mapping[str, PkvpcError],
) -> str:
    """Build the HTML page, with a row for each run of the `log`, in the order of their tree.

    `documents`, `flags` and `failed` are keyed by the runs' names. Each document must be in a
    subfolder of the page's folder. A run that could not even be read is only in `failed`.
    """
    ordered = run_log.tree(log) if len(log) else log
    cells = _cells(ordered) if len(log) else pd.DataFrame()
    has_others = any(len(each) > 1 for each in documents.values())
    headings = ["Run", *cells, "Flags", *(["Documents"] if has_others else [])]
    rows = []
    for (_, row), branch, texts in zip(
        ordered.iterrows(), _tree(ordered), cells.to_dict("records"), strict=True
    ):
        name, own = row["run"], sorted(documents.get(row["run"], ()), key=_is_not_page)
        first = _link(own[0], name) if own else escape(name)
        parts = [f'<th scope="row" class="pk-left pk-short">{branch}{first}</th>']
        parts += [_cell(head, text, row) for head, text in texts.items()]
        parts.append(_flags(flags.get(name, ())) if own else "<td>no report</td>")
        others = " · ".join(_link(path, _FORMATS[path.suffix]) for path in own)
        parts += [f'<td class="pk-short">{others}</td>'] if has_others else []
        rows.append(f"<tr>{''.join(parts)}</tr>")
    missing = f", of which {len(failed):,} gave no report" if failed else ""
    return _PAGE.format(
        style=_read("page.css", "blocks.css", "controls.css", "project.css"),
        script=_read("tables.js"),
        summary=f"{counted(len(documents) + len(failed), 'run')}{missing}.",
        failures="".join(
            f'<p class="pk-notice"><strong>{escape(name)}</strong>: '
            f"No report. {escape(error.brief)}</p>\n"
            for name, error in failed.items()
        ),
        headings="".join(f'<th scope="col" class="{_align(h)}">{h}</th>' for h in headings),
        rows="\n".join(rows),
        not_compared=f"{comparison.NOT_COMPARED}: not comparable, for the reason given."
        if len(log) and log["note"].any()
        else "",
    )


def _cells(log: pd.DataFrame) -> pd.DataFrame:
    log = log.reset_index(drop=True)
    both = comparison.run_descriptions(log).join(comparison.run_criteria(log).iloc[:, 1:])
    named = both.rename(columns={"Against": "Reference", "p": "Parameters"})
    return named.filter([*_COLUMNS, "Condition number"])


def _cell(heading: str, text: str, row: pd.Series) -> str:
    if heading == "ΔOFV" and row["note"]:
        return f'<td class="pk-right">{text}<small>{escape(row["note"])}</small></td>'
    wraps = "" if heading in ("Description", "Minimisation", "Covariance step") else " pk-short"
    return f'<td class="{_align(heading)}{wraps}">{escape(text)}</td>'


def _flags(flags: Sequence[object]) -> str:
    items = "".join(f"<li>{escape(str(flag))}</li>" for flag in flags)
    listed = f"<details><summary>{len(flags)}</summary><ul>{items}</ul></details>"
    return f'<td data-value="{len(flags)}">{listed if flags else 0}</td>'


def _tree(ordered: pd.DataFrame) -> list[str]:
    """Draw each row's part of the tree.

    A run's last child continues its line and the others branch off, so a long chain stays narrow.
    """
    if ordered.empty:
        return []
    parents = {at: parent for at, parent in ordered["parent"].items() if pd.notna(parent)}
    last_child = {parent: at for at, parent in parents.items()}
    lanes: dict[object, int] = {}
    for at in ordered.index:
        lanes[at] = lanes[parents[at]] + (last_child[parents[at]] != at) if at in parents else 0
    step = min(_LANE, _WIDEST_TREE / (max(lanes.values()) + 1))
    width = round(step * max(lanes.values())) + 16
    drawn, waiting = [], set[object]()  # the runs whose last child is still to come
    for at, minimization in ordered["minimization"].items():
        x, parent = 6 + step * lanes[at], parents.get(at)
        path = []
        if parent is not None and last_child[parent] == at:
            waiting.remove(parent)
            path.append(f"M{x:g} 0V15")
        elif parent is not None:
            path.append(f"M{x - step:g} 15H{x:g}")
        path += [f"M{6 + step * lane:g} 0V999" for lane in sorted(lanes[run] for run in waiting)]
        if at in last_child:
            waiting.add(at)
            path.append(f"M{x:g} 15V999")
        filled = ' class="pk-done"' if minimization == "successful" else ""
        drawn.append(
            f'<span class="pk-branch" style="width:{width}px" aria-hidden="true"><svg '
            f'width="{width}"><path d="{"".join(path)}"/><circle cx="{x:g}" cy="15" r="4"{filled}/>'
            "</svg></span>"
        )
    return drawn


def _is_not_page(document: Path) -> bool:
    return document.suffix != ".html"


def _link(path: Path, text: str) -> str:
    return f'<a href="{quote(f"{path.parent.name}/{path.name}")}">{escape(text)}</a>'


def _align(heading: str) -> str:
    return "pk-right" if heading in _NUMBERS else "pk-left"


def _read(*names: str) -> str:
    return "".join((TEMPLATES / EXTENSION / name).read_text(encoding="utf-8") for name in names)
