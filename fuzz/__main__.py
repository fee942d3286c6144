"""A round of fuzzing. It keeps an input for each distinct finding, and goes on."""

import argparse
import importlib
import multiprocessing
import operator
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

#: The longest input of each target, in bytes.
LENGTHS = {
    "control": 8192,
    "code": 8192,
    "data": 8192,
    "listing": 32768,
    "table": 8192,
    "text": 8192,
}
CPU_SECONDS = 10  # for one input
MEMORY = 4 * 2**30


class Hang(BaseException):
    """An input has taken too long."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", choices=LENGTHS, help="by default, each in turn")
    parser.add_argument("--seconds", type=int, default=900)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "pkvpc-fuzz"))
    options = parser.parse_args()
    names = [options.target] if options.target else LENGTHS
    clean = [_is_clean(name, options.work / name, options.seconds) for name in names]
    return 0 if all(clean) else 1


def _is_clean(name: str, work: Path, seconds: int) -> bool:
    shutil.rmtree(work / "findings", ignore_errors=True)
    for folder in ("corpus", "findings", "files"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    before = os.times()
    # libFuzzer ends its process, as does a crash in compiled code.
    process = multiprocessing.Process(target=_fuzz, args=(name, work, seconds))
    process.start()
    process.join()
    findings = sorted((work / "findings").iterdir())
    *_, user, system, elapsed = map(operator.sub, os.times(), before)
    times = f"{elapsed:.0f} s, with {user + system:.0f} s of CPU"
    print(f"{name}: {len(findings)} findings in {times}", *findings, sep="\n", flush=True)
    return not findings and process.exitcode == 0


def _fuzz(name: str, work: Path, seconds: int) -> None:
    with atheris.instrument_imports(include=["pkvpc"]):
        target = getattr(importlib.import_module("fuzz.targets"), name)
    from fuzz import mutations, seeds
    from pkvpc.errors import PkvpcError

    def run(content: bytes) -> None:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            with suppress(PkvpcError):
                target(content, work / "files")
        except (Exception, Hang) as error:
            _keep(error, content, work / "findings")
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def mutate(content: bytes, longest: int, seed: int) -> bytes:
        chance = random.Random(seed)
        if chance.random() < 0.3:
            return atheris.Mutate(content, longest)
        return mutations.mutate(content, chance)[:longest]

    def interrupt(*_: object) -> None:
        raise Hang

    for number, seed in enumerate(getattr(seeds, name)()):
        (work / "corpus" / f"seed-{number}").write_bytes(seed[: LENGTHS[name]])
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, interrupt)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    flags = {
        "max_total_time": seconds,
        "max_len": LENGTHS[name],
        "artifact_prefix": f"{work / 'findings'}/",
        "report_slow_units": 1000,
        "timeout": 120,  # for a hang in compiled code
        "entropic_scale_per_exec_time": 1,
    }
    arguments = [sys.argv[0], str(work / "corpus"), *(f"-{k}={v}" for k, v in flags.items())]
    atheris.Setup(arguments, run, custom_mutator=mutate)
    atheris.Fuzz()


def _keep(error: BaseException, content: bytes, folder: Path) -> None:
    """Save the shortest input for each kind of error and each line of pkvpc that it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "pkvpc" in Path(frame.filename).parts[-5:]]
    last = (own or frames)[-1]
    path = folder / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
    if not path.exists():
        traceback.print_exception(error)
    if not path.exists() or len(content) < path.stat().st_size:
        path.write_bytes(content)


if __name__ == "__main__":
    sys.exit(main())
