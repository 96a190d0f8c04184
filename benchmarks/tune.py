"""Runs workloads of the benchmark of generators once, at a fixed rate, and prints the CPU that each request took.

The cost of a request falls as the rate rises, so compare two versions at one rate, which both can keep.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.trial import SECONDS, trial
from benchmarks.workloads import chosen, workloads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME", help="such as default, get or ranker")
    parser.add_argument("--rate", type=float, help="HTTP requests a second; each workload has a default")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="of load")
    parser.add_argument("--folder", type=Path, help="keeps the inputs for the next time, the scenario and the last run")
    parser.add_argument("--serve", type=float, metavar="SECONDS", help="only write the scenario, and serve it so long")
    options = parser.parse_args()
    if options.serve and len(options.names) > 1:
        parser.error("--serve takes one workload")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        with workloads(folder) as known:
            for name, work in chosen(known, options.names).items():
                rate = options.rate or work.first_try
                if options.serve:
                    print(f"recstress run {work.scenario(folder, rate, options.seconds)}", flush=True)
                    time.sleep(options.serve)
                    continue
                found = trial(folder, work, rate, options.seconds)
                counts = f"It sent {found.sent:,} messages, and nginx counted {found.received:,}."
                print(f"{name} at {found}", counts, *found.problems, flush=True)


if __name__ == "__main__":
    main()
