"""10,000 seeded problems against extended precision. The test suite runs the first few hundred."""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def main():
    from random_problems import in_chunks, judge

    seeds, tally = range(*map(int, os.environ.get("ACCURACY_SEEDS", "0,10000").split(","))), Counter()
    forms = {"small": {}, "dask": {"store": in_chunks}} | {way: {"grow": way} for way in ("rows", "columns", "blocks")}
    work = partial(judge, **forms[os.environ.get("ACCURACY_FORM", "small")])
    with ProcessPoolExecutor() as pool:
        for seed, verdict in zip(seeds, pool.map(work, seeds, chunksize=50)):
            fine = verdict in ("right", "refused", "undetermined")
            tally[verdict if fine else "WRONG"] += 1
            if not fine:
                print(f"  seed {seed}: {verdict}", flush=True)
    print("  " + ", ".join(f"{count:,} {verdict}" for verdict, count in tally.most_common()))
