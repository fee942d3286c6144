"""Draw runs as an indented tree, each below the run that it was based on."""

import textwrap

import pandas as pd
import plotnine as p9

from pkvpc.plots.theme import BLUE, GREY, WIDTH, drawing_theme, literal, parts

_ROW, _INDENT, _DEEPEST, _CHARACTER = 0.24, 0.25, 2.5, 0.066  # inches


def run_tree(tree: pd.DataFrame, *, first: int = 0, most: int | None = None) -> p9.ggplot:
    """Draw runs as a tree with their ΔOFV; a filled dot marks a successful minimisation.

    `tree` is the run log in tree order, with each run's ``depth``. To draw one page of a long tree,
    give the position of the `first` row and the `most` rows to draw.
    """
    step = min(_INDENT, _DEEPEST / max(tree["depth"].max(), 1))
    nodes = tree.assign(x=0.1 + step * tree["depth"], y=-_ROW * pd.RangeIndex(len(tree)))
    children = nodes.dropna(subset="parent")
    above = nodes.loc[children["parent"]]
    links = children.assign(x0=above["x"].to_numpy(), y0=above["y"].to_numpy())
    page = nodes.iloc[first:][:most]
    page = page.assign(
        label=[_label(row) for _, row in page.iterrows()],
        fill=[BLUE if state == "successful" else "white" for state in page["minimization"]],
    )
    low, high = page["y"].min() - _ROW / 2, page["y"].max() + _ROW / 2
    return p9.ggplot(page, p9.aes("x", "y")) + parts(
        p9.geom_segment(p9.aes("x0", "y0", xend="x0", yend="y"), links, color=GREY, size=0.5),
        p9.geom_segment(p9.aes("x0", "y", xend="x", yend="y"), links, color=GREY, size=0.5),
        p9.geom_point(p9.aes(fill="fill"), color=BLUE, size=2.6, stroke=0.7),
        p9.geom_text(p9.aes(label="label"), ha="left", nudge_x=0.12, size=9),
        p9.scale_fill_identity(),
        p9.coord_cartesian(xlim=(0, WIDTH), ylim=(low, high), expand=False),
        drawing_theme(high - low),
    )


def _label(row: pd.Series) -> str:
    change = pd.notna(row["parent"]) and pd.notna(row["delta_ofv"])
    about = [f"ΔOFV {row['delta_ofv']:+z.2f}" if change else "", row["description"]]
    text = ": ".join(filter(None, [row["run"], "; ".join(filter(None, about))]))
    room = int((WIDTH - row["x"] - 0.15) / _CHARACTER)
    return literal((textwrap.wrap(text, room, max_lines=1, placeholder="…") or [""])[0])
