"""Format the results of several populations: their names, assumptions, covariates and ratios."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from pkvpc.formatting import capitalised, in_sentence, listed, plain, ratio, significant, with_unit
from pkvpc.simulation.trials.group_plans import GroupPlan
from pkvpc.simulation.trials.special_populations import KEYS, SimulatedPopulations
from pkvpc.simulation.vocabulary import Vocabulary
from pkvpc.tables.assumptions import Row, criteria_text, scenario_assumptions
from pkvpc.tables.cells import cells, span, without_blank_columns
from pkvpc.tables.group_words import band_criteria

_ELIGIBLE = re.compile(r"(?<=from the )[\d,]+(?= of )")


def labelled(
    result: SimulatedPopulations, rows: pd.DataFrame, *, name_regimens: bool = True
) -> pd.DataFrame:
    """Add the words for each row of a result.

    ``group`` and ``dose`` are printed, and ``label`` has both. The dose is marked if the row is an
    extrapolation. ``name`` is for placeholders, and does not change with a selected dose. With
    `name_regimens`, regimens that give a group the same dose are told apart by their names.
    Without it, every dose has its frequency.
    """
    keys = list(rows[KEYS].itertuples(index=False, name=None))
    doses = _dose_labels(result, name_regimens=name_regimens)
    groups = [", ".join(filter(None, key[:2])) for key in keys]
    marked = [doses.get(key, "None") for key in keys]
    return rows.assign(
        group=groups,
        dose=marked,
        label=[f"{group}: {dose}" for group, dose in zip(groups, marked, strict=True)],
        name=[" ".join(key).replace("<", "under ").replace("≥", "from ") for key in keys],
        is_marked=[bool(result.extrapolations.get(key)) for key in keys],
        is_reference=[key == result.reference for key in keys],
    )


def _dose_labels(
    result: SimulatedPopulations, *, name_regimens: bool
) -> dict[tuple[str, ...], str]:
    """Describe each row's dose, with its interval and its regimen's name where these differ."""
    words, labels = result.vocabulary, dict[tuple[str, ...], str]()
    are_alike = name_regimens and len({each.every for each in result.regimens.values()}) == 1
    for key, regimen in result.regimens.items():
        text = words.amount(regimen.amount, regimen.per)
        text += f" (max. {words.amount(regimen.cap, None)})" if regimen.cap else ""
        labels[key] = text + (
            "" if are_alike or not regimen.every else f" {words.frequency(regimen.every)}"
        )
    shown = [(*key[:2], text) for key, text in labels.items()]
    unclear = {(k[0], k[2]) for k, text in labels.items() if shown.count((*k[:2], text)) > 1}
    for key, text in zip(result.regimens, list(labels.values()), strict=True):
        # A regimen that is named for its dose, as "25 mg twice daily" is, would only repeat it.
        if name_regimens and (key[0], key[2]) in unclear and not key[2].startswith(text):
            labels[key] = f"{text} ({key[2]})"
    names = [(*key[:2], text) for key, text in labels.items()]
    return {
        key: result.extrapolations[key].marked(
            key[2] if name_regimens and names.count((*key[:2], text)) > 1 else text
        )
        for key, text in zip(result.regimens, labels.values(), strict=True)
    }


def assumptions(result: SimulatedPopulations) -> pd.DataFrame:
    """The changes to the model, and then each population's subjects, bands and regimens."""
    tables = [scenario_assumptions(plan.planned) for plan in result.groups]
    rows = [tuple(row) for each in tables for row in each.to_numpy() if row[0] == "Model"]
    for name, population in result.protocol.study.populations.items():
        own = [n for n, plan in enumerate(result.groups) if plan.group.population == name]
        for kind, item, text in tables[own[0]].to_numpy():
            if kind == "Population" and item != "Inclusion":
                label = result.run.settings.column_label(item) if item.isupper() else item
                of_bands = [tables[n].set_index("Item").at[item, "Assumption"] for n in own]
                rows.append((name, label, _with_sizes_by_band(text, of_bands)))
        if population.include:
            rows.append((name, "Inclusion", criteria_text(result.vocabulary, population.include)))
        plans = [result.groups[n] for n in own]
        if population.bands:
            bands = (
                f"{band}: {band_criteria(result, name, band)}" if band in population.bands else band
                for band in (plan.group.band for plan in plans)
            )
            rows.append((name, "Groups", capitalised("; ".join(bands))))
        rows += _regimen_rows(plans, [tables[n] for n in own], result.vocabulary)
    return pd.DataFrame(dict.fromkeys(rows).keys(), columns=["group", "Item", "Assumption"])


def _with_sizes_by_band(text: str, of_bands: Sequence[str]) -> str:
    """Make the first band's `text` on resampling give the number of subjects of every band."""
    sizes = [size for each in of_bands for size in _ELIGIBLE.findall(each)]
    if len(set(sizes)) < 2 or len(sizes) < len(of_bands):
        return text
    return _ELIGIBLE.sub(f"{listed(sizes)} (by band)", text, count=1)


def _regimen_rows(
    plans: Sequence[GroupPlan], tables: Sequence[pd.DataFrame], words: Vocabulary
) -> Iterator[Row]:
    """Describe each regimen of a population once, with the doses of all its bands."""
    described = [each.loc[each["group"] == "Regimens", "Assumption"].tolist() for each in tables]
    for name, regimen in plans[0].group.regimens.items():
        arm = plans[0].group.arms[name][0]
        texts = [each[arm] for each in described]
        doses = [words.amount(d.amount, d.per) for d in (p.group.dosing(arm) for p in plans)]
        forms = {text.replace(dose, "\0") for text, dose in zip(texts, doses, strict=True)}
        if regimen.strengths:
            first, last = regimen.strengths[:-1], words.amount(regimen.strengths[-1], regimen.per)
            offered = listed([*map(plain, first), last], "or")
            texts = [each.replace(doses[0], offered, 1) for each in texts]
        if len(set(texts)) == 1:
            text = texts[0]
        elif len(forms) == 1 and not regimen.strengths and texts[0].count(doses[0]) == 1:
            text = forms.pop().replace("\0", f"{listed(doses)}, by band,")
        else:
            bands = (plan.group.band for plan in plans)
            text = ". ".join(f"{b}: {in_sentence(t)}" for b, t in zip(bands, texts, strict=True))
        label = "Candidate doses" if regimen.strengths else "Regimen"
        if len(plans[0].group.regimens) > 1 and not text.startswith(name):
            label += f" “{name}”"
        yield plans[0].group.population, label, capitalised(text)


def covariates(result: SimulatedPopulations) -> pd.DataFrame:
    """Format each group's covariates, as a median and range or as percentages of categories."""
    settings, columns = result.run.settings, dict[str, dict[str, str]]()
    headings = {n: text for n, text in _meanings(result) if not settings.column(n).label}
    for (population, band, name), rows in result.covariates.groupby(
        ["population", "band", "covariate"], sort=False
    ):
        first, names = rows.iloc[0], settings.column(name).categories
        if pd.notna(first["level"]):
            rows = rows.head(1) if len(rows) == 2 else rows  # the other category is the rest
            shares = zip(rows["level"], rows["share"], strict=True)
            text = ", ".join(f"{names.get(x, plain(x))}: {share:.0%}" for x, share in shares)
        elif first["p5"] == first["p95"]:
            text = significant(first["median"])
        else:
            text = f"{significant(first['median'])} ({span(first['p5'], first['p95'])})"
        group = ", ".join(filter(None, (population, band)))
        columns.setdefault(headings.get(name, settings.column_label(name)), {})[group] = text
    table = pd.DataFrame(columns, index=[plan.group.name for plan in result.groups])
    return table.fillna("").rename_axis("Group").reset_index()


def _meanings(result: SimulatedPopulations) -> Iterator[tuple[str, str]]:
    """Yield the covariates whose meaning the file tells, each with a heading."""
    for pool in (plan.planned.plan.pool for plan in result.groups):
        for name, (kind, unit) in pool.children.units.items() if pool.children else ():
            yield name, with_unit(capitalised(kind.replace("_", " ")), unit)
        yield from ((name, f"{name} (m²)") for name, each in pool.stated.items() if each.mosteller)


def ratios(rows: pd.DataFrame) -> pd.DataFrame:
    """Format each group's exposure, its ratio to the reference, and how it lies to that range."""
    ranges = map(span, rows["p5"], rows["p95"])
    means = zip(cells(rows["geometric_mean"]), ranges, strict=True)
    outside = zip(_percents(rows["below"]), _percents(rows["above"]), strict=True)
    columns = {
        "Group": rows["group"].tolist(),
        "Dose": rows["dose"].tolist(),
        "Geometric mean (90% range)": [f"{mean} ({ends})".strip() for mean, ends in means],
        "Ratio": _with_intervals(rows),
        "Within range (%)": _percents(rows["within"]),
        "Below / above (%)": [f"{below} / {above}" for below, above in outside],
    }
    return without_blank_columns(pd.DataFrame(columns))


def doses(rows: pd.DataFrame, attained: dict[str, pd.Series]) -> pd.DataFrame:
    """Format the selected doses. `attained` has the fraction who meet each target, by heading."""
    columns = {
        "Group": rows["group"].tolist(),
        "Selected dose": rows["dose"].tolist(),
        "Ratio": _with_intervals(rows),
        "Within range (%)": _percents(rows["within"]),
        **{heading: _percents(shares) for heading, shares in attained.items()},
        "Matching dose": cells(rows["matching"]),
        "Stability (%)": cells(rows["stability"], lambda x: f"{100 * x:.0f}"),
    }
    return without_blank_columns(pd.DataFrame(columns))


def ratio_values(rows: pd.DataFrame) -> pd.DataFrame:
    """The ratio, its limits and the percentage within the range, as the tables print them."""
    names = {"estimate": "ratio", "lower": "lower", "upper": "upper"}
    found = {name: cells(rows[column], ratio) for name, column in names.items()}
    shares = rows.filter(["below", "within", "above", "within_lower", "within_upper"])
    return pd.DataFrame(found | {name: _percents(each) for name, each in shares.items()})


def _with_intervals(rows: pd.DataFrame) -> list[str]:
    ends = (span(low, high, ratio) for low, high in zip(rows["lower"], rows["upper"], strict=True))
    parts = zip(cells(rows["ratio"], ratio), ends, rows["is_reference"], strict=True)
    return [
        "Reference" if is_reference else f"{value} ({interval})" if interval else value
        for value, interval, is_reference in parts
    ]


def _percents(fractions: pd.Series) -> list[str]:
    return cells(fractions, lambda fraction: f"{100 * fraction:.1f}")
