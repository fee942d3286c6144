"""Each kind of predictive check from a NONMEM simulation table, beside R's vpc.

Where vpc has no such kind, its continuous VPC of that size is the peer. It takes minutes for
events and at the large size, so there it is stopped once it has worked for `PATIENCE` times as long
as pkvpc's whole process. The ratio is then a lower bound.
"""

import compileall
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pkvpc
from benchmarks.measure import SCRIPTS, SEED, Command, Cost, measure, verdict

TARGET, PATIENCE = 5, 6
SMALL_PROCESS = 3  # the target of the whole process at the small size, most of which is imports
SIZES = {"small": (400, 500), "large": (10_000, 1000)}  # records of a replicate, and replicates
_LARGE_BINLESS = (2000, 500)
_VISITS = np.array([0.5, 1, 2, 4, 6, 8, 9, 11, 13, 16])
_BINS, _LLOQ, _END = "0,3,5,7,10,14,18", 0.5, 100
_COMPARED = {"continuous": "p50", "censored": "frac_blq", "categorical": "frac_"}  # by `stat`
_HOUR = 3600
Random = np.random.Generator


@dataclass(frozen=True)
class Kind:
    """pkvpc's `options` on the inputs `data`, and vpc's kind that is its `peer`."""

    data: str
    peer: str
    options: dict[str, Any]


KINDS = {
    "continuous": Kind("continuous", "continuous", {"bins": _BINS}),
    "censored": Kind(
        "continuous", "censored", {"bins": _BINS, "lloq": _LLOQ, "correction": "none"}
    ),
    "binless": Kind("continuous", "continuous", {"binning": "binless"}),
    "categorical": Kind("categorical", "categorical", {"bins": _BINS, "kind": "categorical"}),
    "count": Kind("count", "continuous", {"bins": _BINS, "kind": "count"}),
    "Markov": Kind("categorical", "continuous", {"bins": _BINS, "kind": "markov"}),
    "hidden Markov": Kind(
        "count", "continuous", {"bins": _BINS, "kind": "count", "statistic": "transitions"}
    ),
    "tte": Kind("tte", "tte", {"kind": "tte"}),
    "rtte": Kind("rtte", "rtte", {"kind": "rtte", "events": 3}),
}


@dataclass(frozen=True)
class Timing:
    """The `cost` of a whole process, its seconds of `work` after start-up, and its `table`."""

    cost: Cost
    work: float
    table: pd.DataFrame | None

    def __str__(self) -> str:
        cost = self.cost
        return f"{cost.wall:7.2f}{cost.cpu:7.2f}{self.work:7.2f}{cost.megabytes:7.0f}"


def run(name: str, folder: Path, *, rscript: Path, repeats: int) -> bool:
    """Time one size, print the results, and say whether they agree and meet the target."""
    repeats = repeats if name == "small" else 1
    sizes = dict.fromkeys(KINDS, SIZES[name])
    sizes |= {"binless": _LARGE_BINLESS} if name == "large" else {}
    compileall.compile_dir(Path(pkvpc.__file__).parent, quiet=1)  # as an installer does
    print(f"\nKinds of check, {name}; median of {repeats}. Seconds of pkvpc, then of R's vpc")
    print(f"{'':28}{'   wall    CPU   work     MB' * 2}  R's kind")
    checks: dict[str, bool] = {}
    for kind, how in KINDS.items():
        rounds = [_in_turn(how, folder, sizes[kind], rscript) for _ in range(repeats)]
        own, rival = map(_median, zip(*rounds, strict=True))
        size = "{:,} x {:,}".format(*sizes[kind])
        print(f"{kind:14}{size:>14}{own}{rival}  {how.peer}{', stopped' * (rival.table is None)}")
        checks |= _checks(kind, own, rival, is_small=name == "small")
    return verdict(checks)


def _in_turn(
    how: Kind, folder: Path, size: tuple[int, int], rscript: Path
) -> tuple[Timing, Timing]:
    """pkvpc and straight after it R, so that a slow spell of the machine hits both."""
    own = _pkvpc(how, *_inputs(folder, how.data, *size))
    is_quick = size == SIZES["small"] and "tte" not in how.peer
    limit = _HOUR if is_quick else PATIENCE * max(own.cost.wall, own.work)
    inputs = _inputs(folder, KINDS[how.peer].data, *size)
    script = [rscript, SCRIPTS / "kinds_vpc.R", how.peer, *inputs]
    return own, _time(script, folder / "vpc.csv", [_BINS, str(_LLOQ), str(limit)])


def _median(rounds: Sequence[Timing]) -> Timing:
    return sorted(rounds, key=lambda each: each.cost.wall)[len(rounds) // 2]


def _pkvpc(how: Kind, obs: Path, sim: Path) -> Timing:
    """The work is that of the Python function, and the whole process is the command."""
    options, output = how.options | {"convention": "vpc"}, obs.with_name("pkvpc.csv")
    script = [sys.executable, SCRIPTS / "kinds_pkvpc.py", obs, sim]
    work = _time(script, output, [json.dumps(options)]).work
    output.unlink()
    given = options | {"obs": obs, "sim": sim, "csv": output}
    command = [sys.executable, "-m", "pkvpc", "vpc", *(f"--{k}={v}" for k, v in given.items())]
    return Timing(measure({"": command}, repeats=1)[""], work, pd.read_csv(output))


def _checks(kind: str, own: Timing, rival: Timing, *, is_small: bool) -> dict[str, bool]:
    over = "over " * (rival.table is None)
    ratios = {"work": rival.work / own.work, "whole process": rival.cost.wall / own.cost.wall}
    targets = TARGET, SMALL_PROCESS if is_small else TARGET
    checks = {
        f"{kind}: the {what} is {over}{ratio:.1f}x as fast (target {target}x)": ratio >= target
        for (what, ratio), target in zip(ratios.items(), targets, strict=True)
    }
    if kind in _COMPARED and own.table is not None and rival.table is not None:
        ours = own.table[own.table["stat"].str.match(_COMPARED[kind])].sort_values(["stat", "bin"])
        theirs = rival.table[["q50.low", "q50.med", "q50.up"]].to_numpy()
        worst = np.abs(ours[["sim_lo", "sim_mid", "sim_hi"]].to_numpy() - theirs).max()
        checks[f"{kind}: R vpc's bands agree within {worst:.0e}"] = worst < 1e-9
    return checks


def _time(start: Command, output: Path, rest: Command) -> Timing:
    cost = measure({"": [*start, output, *rest]}, repeats=1)[""]
    work = float(Path(f"{output}.seconds").read_text())
    return Timing(cost, work, pd.read_csv(output) if output.exists() else None)


def _visits(n: int, random: Random) -> pd.DataFrame:
    time = (
        (_VISITS * random.uniform(0.96, 1.04, (n // len(_VISITS), len(_VISITS)))).round(2).ravel()
    )
    pred = (4 * (np.exp(-0.14 * time) - np.exp(-time))).round(4)
    return pd.DataFrame({"ID": np.arange(n) // len(_VISITS) + 1, "TIME": time, "PRED": pred})


def _latent(design: pd.DataFrame, random: Random) -> np.ndarray:
    eta = random.normal(0, 0.3, design["ID"].iloc[-1] + 1)[design["ID"]]
    return design["PRED"].to_numpy() * np.exp(eta)


_VALUES: dict[str, Callable[[np.ndarray, Random], np.ndarray]] = {
    "continuous": lambda mean, random: (mean * random.lognormal(0, 0.15, len(mean))).round(3),
    "categorical": lambda mean, random: np.searchsorted([1, 2.5], random.logistic(mean)),
    "count": lambda mean, random: random.poisson(2 * mean),
}


def _events(n: int, random: Random, *, repeated: bool) -> pd.DataFrame:
    """About `n` records, with times in whole days."""
    if not repeated:
        time = np.ceil(random.weibull(1.4, n) * 90)
        return pd.DataFrame(
            {"ID": np.arange(n) + 1, "TIME": time.clip(max=_END), "DV": 1 * (time < _END)}
        )
    subjects = np.arange(n // 4) + 1
    ids = np.repeat(subjects, random.poisson(3, len(subjects)))
    events = pd.DataFrame({"ID": ids, "TIME": random.integers(1, _END, len(ids)), "DV": 1})
    ends = pd.DataFrame({"ID": subjects, "TIME": _END, "DV": 0})
    return pd.concat([events.drop_duplicates(), ends]).sort_values(["ID", "TIME"])


def _inputs(folder: Path, data: str, n: int, replicates: int) -> tuple[Path, Path]:
    """The observations and the simulation table, written unless they are there."""
    obs, sim = (folder / f"{data}-{n}-{replicates}.{ending}" for ending in ("csv", "tab"))
    if sim.exists():
        return obs, sim
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(SEED)
    design = _visits(n, random)

    def study() -> pd.DataFrame:
        if data in _VALUES:
            return design.assign(DV=_VALUES[data](_latent(design, random), random), MDV=0)
        return _events(n, random, repeated=data == "rtte")

    study().to_csv(obs, index=False)
    draft = sim.with_suffix(".part")
    with draft.open("wb") as file:
        for _ in range(replicates):
            file.write(_table(study()))
    return obs, draft.replace(sim)


def _table(rows: pd.DataFrame) -> bytes:
    """As NONMEM writes it. Each distinct value is formatted once."""
    codes, values = pd.factorize(rows.to_numpy(dtype=float).ravel())
    fields = np.frombuffer((b"%12.4E" * len(values)) % tuple(values.tolist()), "S12")[codes]
    lines = np.insert(fields.view("u1").reshape(len(rows), -1), 12 * rows.shape[1], 10, axis=1)
    return f"TABLE NO.  1\n {''.join(f'{name:12}' for name in rows)}\n".encode() + lines.tobytes()
