"""W7 with pkvpc. Arguments: trial file, number of trials, file for the results."""

import sys
import time
from pathlib import Path

import pkvpc

protocol, n, output = sys.argv[1:]
run = pkvpc.load(Path(protocol).with_suffix(".mod"))
pkvpc.trial(protocol, run, changes={"trials": 1})  # imports, and compiles the model
started = time.perf_counter()
result = pkvpc.trial(protocol, run, changes={"trials": n}, jobs=1)
power, seconds = result.power["power"][:2], time.perf_counter() - started
with Path(output).open("a") as file:
    print(seconds, *power, file=file)
