"""One kind of check with pkvpc. Arguments: observations, simulation table, output CSV, options.

The seconds of work, after the libraries are loaded, go to OUTPUT.seconds.
"""

import json
import sys
import time
from pathlib import Path

from pkvpc import vpc

obs, sim, output, options = sys.argv[1:]
if "binless" in options:  # its solver is loaded on first use, where R's are with their libraries
    import numpy as np

    from pkvpc.stats.binless import plan_binless

    plan_binless(np.arange(9.0), np.arange(9.0) % 2, percentiles=[50])
start = time.perf_counter()
vpc(obs=obs, sim=sim, **json.loads(options)).table.to_csv(output, index=False)
Path(f"{output}.seconds").write_text(str(time.perf_counter() - start))
