"""Comparing a base with a final run: their parameters, diagnostics and VPCs, side by side."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import get_args

import pandas as pd

from pkvpc.errors import DataError
from pkvpc.evaluation.covariates import covariates
from pkvpc.evaluation.goodness_of_fit import Observations, observations, time_axes
from pkvpc.evaluation.labels import relabelled
from pkvpc.evaluation.panels import Boxes, Coordinates, Panel, Scatter, boxes, scatter
from pkvpc.evaluation.parameters import parameters
from pkvpc.evaluation.random_effects import random_effects
from pkvpc.formatting import with_unit
from pkvpc.model import parameter
from pkvpc.predictive.continuous.result import Vpc
from pkvpc.predictive.inputs.run_study import with_continuous_study
from pkvpc.predictive.selection import single_vpc
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.run import Run

Pair = Mapping[str, Run]  # by heading, the base first
MOST_COVARIATES, MOST_ROWS = 6, 5


def matched(pair: Pair) -> pd.DataFrame:
    """Match the parameters of the base run with those of the final run.

    Parameters are matched by label, or else by their role in the code, and never by their number.
    The result has a row per parameter: its name in the ``base`` and in the ``final`` run (None if a
    run lacks it), its ``title``, its ``panel`` of the parameter table and, for a variance, its
    ``change`` in per cent.
    """
    base, final = pair.values()
    old, new = parameters(base), parameters(final)
    links = _links(base, final)
    names = [(links.get(name), name) for name in new.index]
    names += [(name, None) for name in old.index if name not in links.values()]
    rows = []
    for first, last in names:
        entries = [table.loc[name] for table, name in ((old, first), (new, last)) if name]
        is_alike = (
            len(entries) == 2
            and entries[0]["is_variance"]
            and entries[0]["scale"] == entries[1]["scale"]
        )
        titles = dict.fromkeys(with_unit(each["title"], each["unit"]) for each in entries)
        change = (
            100 * (entries[1]["estimate"] / entries[0]["estimate"] - 1) if is_alike else math.nan
        )
        rows.append((first, last, " / ".join(titles), entries[-1]["panel"], change))
    found = pd.DataFrame(rows, columns=["base", "final", "title", "panel", "change"])
    return found.iloc[found["panel"].map(get_args(parameter.Panel).index).argsort(kind="stable")]


def shared_endpoints(pair: Pair) -> list[dict[str, Endpoint]]:
    """List the continuous endpoints that both runs have, or raise if they share none.

    Each maps a run's heading in the report to that run's `Endpoint`.
    """
    keyed = {h: {e.key: e for e in run.continuous_endpoints} for h, run in pair.items()}
    base, final = keyed.values()
    if not (keys := [key for key in final if key in base]):
        raise DataError(
            "The two runs share no continuous endpoint.", remedy="See each run's own report."
        )
    return [{heading: entries[key] for heading, entries in keyed.items()} for key in keys]


def observed_in(pair: Pair, endpoints: Mapping[str, Endpoint]) -> dict[str, Observations]:
    """Return each run's observations of one endpoint, with their predictions and residuals."""
    return {heading: observations(run, endpoints[heading]) for heading, run in pair.items()}


def agreement(observed: Mapping[str, Observations]) -> Scatter:
    """Lay out scatter plots of DV against PRED and IPRED (rows) in each run (columns)."""
    *_, final = observed.values()
    panels: dict[Panel, Coordinates] = {
        (name, heading): (each.frame[name], each.frame["DV"], each.subjects)
        for name in _in_both(observed, "PRED", "IPRED")
        for heading, each in observed.items()
    }
    x, y = (with_unit(label, final.endpoint.unit) for label in ("Prediction", "Observation"))
    return scatter(panels, x_label=x, y_label=y, log=final.suits_log)


def residuals(observed: Mapping[str, Observations], final: Run) -> Scatter:
    """Lay out scatter plots of residuals against PRED and time (columns) in each run (rows).

    The residual is the first of CWRES, WRES and NPDE that both runs have.
    """
    name = _in_both(observed, "CWRES", "WRES", "NPDE")[0]
    axes = _in_both(observed, "PRED", *time_axes(list(observed.values())[-1]))
    panels: dict[Panel, Coordinates] = {
        (heading, final.settings.column_label(x)): (each.frame[x], each.frame[name], each.subjects)
        for heading, each in observed.items()
        for x in axes
    }
    return scatter(panels, y_label=name)


def effects(pair: Pair) -> Iterator[tuple[str, Scatter | Boxes]]:
    """Yield each covariate of the final model, with plots of the ETAs against it in each run.

    The plots show whether adding the covariate removed its trend in the ETAs.
    """
    final = list(pair.values())[-1]
    rows = matched(pair).dropna(subset=["base", "final"])
    etas: dict[tuple[str, str], pd.Series] = {}
    for (heading, run), side in zip(pair.items(), ("base", "final"), strict=True):
        effects, titles = random_effects(run), parameters(run).loc[rows[side], "title"]
        entries = effects.by_subject.rename(columns=effects.names)
        both = zip(rows["title"], titles, strict=True)
        etas |= {(shared, heading): entries[title] for shared, title in both if title in entries}
    common = [title for title in rows["title"] if all((title, h) in etas for h in pair)][:MOST_ROWS]
    whose = {heading: random_effects(run).subjects for heading, run in pair.items()}
    known = {heading: covariates(run) for heading, run in pair.items()}
    if not common:
        return
    for name in covariates(final).in_model[:MOST_COVARIATES]:
        for kind, draw in (("continuous", scatter), ("categorical", boxes)):
            frames = {heading: getattr(each, kind) for heading, each in known.items()}
            if all(name in frame for frame in frames.values()):
                yield (
                    name,
                    draw(
                        {
                            (relabelled(final, t), h): (frames[h][name], etas[t, h], whose[h])
                            for t in common
                            for h in pair
                        }
                    ),
                )


def checks(pair: Pair, endpoints: Mapping[str, Endpoint]) -> tuple[Vpc, dict[str, Vpc]]:
    """Make the VPC of one endpoint in both runs, with the final run's x axis and correction.

    Returns one VPC with a panel for each run, and the two separate VPCs by heading.
    """
    (first, base), (last, final) = pair.items()
    alike: dict[str, object] = {"stratify": (), "side_by_side": False}
    main = _vpc(final, endpoints[last], alike)
    alike |= main.options.model_dump(include={"x", "correction", "ci"})
    both = {first: _vpc(base, endpoints[first], alike), last: main}

    def stacked(name: str) -> pd.DataFrame:
        frames = (getattr(each, name).assign(stratum=heading) for heading, each in both.items())
        return pd.concat(frames, ignore_index=True)

    return replace(
        main,
        **{name: stacked(name) for name in ("bands", "fractions", "points", "doses")},
        beyond=pd.concat([each.beyond for each in both.values()], ignore_index=True),
        panels={heading: heading for heading in both},
        options=main.options.model_copy(update={"stratify": ("run",)}),
    ), both


def _vpc(run: Run, endpoint: Endpoint, options: dict[str, object]) -> Vpc:
    return with_continuous_study(
        partial(single_vpc, given=options | {"endpoint": endpoint.code or None}), run
    )


def _in_both(observed: Mapping[str, Observations], *names: str) -> list[str]:
    """Keep the column `names` that both runs' observations have; raise an error if none remains."""
    base, final = observed.values()
    return final.require(*base.require(*names))


def _links(base: Run, final: Run) -> dict[str, str]:
    """Map each parameter of the final run to the name of the same parameter in the base run."""
    links: dict[str, str] = {}

    def link(old: pd.Series, new: pd.Series) -> None:
        earlier = {key: name for name, key in old.items() if name not in links.values()}
        links.update({n: earlier[key] for n, key in new.items() if key in earlier} | links)

    link(_by_label(base), _by_label(final))
    # One label on two typical values shows that a variable was renamed, as V to V2.
    pairs = ((base.declared[old], final.declared[new]) for new, old in links.items())
    renamed = {a.variable: b.variable for a, b in pairs if a.panel == "structural" and b.variable}
    link(_by_role(base, renamed), _by_role(final, {}))
    link(_by_role(base, _typical(base) | renamed), _by_role(final, _typical(final)))
    link(_by_variances(base, {old: old for old in links.values()}), _by_variances(final, links))
    return links


def _by_label(run: Run) -> pd.Series:
    """Key each labelled parameter by its panel and label, leaving out keys that are not unique."""
    table = parameters(run)
    named = table[table["label_source"] != "index"]
    return (named["panel"] + " " + named["title"].str.upper()).drop_duplicates(keep=False)


def _typical(run: Run) -> dict[str | None, str]:
    """Map names such as TVCL to CL, since only one of two models may name the typical value."""
    names = (each.variable for each in run.declared.values())
    return {name: name.removeprefix("TV") for name in names if name}


def _by_role(run: Run, renamed: Mapping[str | None, str]) -> pd.Series:
    """Key each parameter by its role in the code: its variable, covariates and condition."""
    roles = (run.declared[name] for name in parameters(run).index)
    keys = {
        r.name: (r.panel, renamed.get(r.variable, r.variable), r.covariates, r.condition)
        for r in roles
        if r.variable
    }
    return pd.Series(keys, dtype=object).drop_duplicates(keep=False)


def _by_variances(run: Run, in_base: Mapping[str, str]) -> pd.Series:
    """Key each covariance by the base run's names of its two variances, where that run has both."""
    roles = (run.declared[name] for name in parameters(run).index)
    keys = {
        r.name: frozenset(in_base.get(f"{r.kind}({n},{n})") for n in r.index)
        for r in roles
        if r.scale == "covariance"
    }
    return pd.Series({name: key for name, key in keys.items() if None not in key}, dtype=object)
