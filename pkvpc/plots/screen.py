"""The heat map of the correlations of EBEs with covariates."""

import textwrap

import pandas as pd
from plotnine import (
    aes,
    element_blank,
    element_text,
    geom_text,
    geom_tile,
    ggplot,
    labs,
    scale_fill_gradient2,
    scale_x_discrete,
    scale_y_discrete,
    theme,
)

from pkvpc.plots.theme import parts, report_theme


def screen(tests: pd.DataFrame) -> ggplot:
    """Draw `Screen.tests` as a heat map, with a column per ETA and a row per covariate."""
    effects, covariates = (tests.drop_duplicates(name) for name in ("effect", "covariate"))
    across = [
        textwrap.fill(title, max(8, 70 // len(effects)))
        + ("" if pd.isna(shrinkage) else f"\n({shrinkage:z.0f}%)")
        for title, shrinkage in zip(effects["effect"], effects["shrinkage"], strict=True)
    ]
    down = covariates["covariate"] + covariates["in_model"].map({True: " †", False: ""})
    text = [
        _cell_text(r, signed=signed, marked=marked)
        for r, signed, marked in tests[["r", "signed", "stands_out"]].itertuples(index=False)
    ]
    weight = tests["stands_out"].map({True: "bold", False: "normal"})
    cells = tests.assign(text=text, weight=weight)
    plot = ggplot(cells, aes("effect", "covariate")) + parts(
        geom_tile(aes(fill="r"), color="white"),
        geom_text(aes(label="text", fontweight="weight"), size=min(8, 75 / len(effects))),
        scale_fill_gradient2(
            low="#e8896d", mid="#f7f7f7", high="#5c9fcc", limits=(-1, 1), na_value="white"
        ),
        scale_x_discrete(limits=effects["effect"].tolist(), labels=across, expand=(0, 0)),
        scale_y_discrete(
            limits=covariates["covariate"].tolist()[::-1], labels=down.tolist()[::-1], expand=(0, 0)
        ),
        labs(x="Random effect (shrinkage)", y=""),
        report_theme(min(7.5, 0.9 + 0.21 * len(covariates))),
    )
    return plot + theme(
        axis_text_x=element_text(size=min(8, 70 / len(effects))),
        axis_ticks=element_blank(),
        panel_grid_major=element_blank(),
        legend_position="none",
    )


def _cell_text(r: float, *, signed: bool, marked: bool) -> str:
    if pd.isna(r):
        return ""
    number = format(r, "+z.2f" if signed else "z.2f").replace("-", "−")
    return f"{number}*" if marked else number
