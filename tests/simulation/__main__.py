"""The long mode: PYTHONPATH=tests python -m simulation COUNT [FIRST_SEED]"""

import argparse
import sys
from collections import Counter

from simulation.schedule import simulate

parser = argparse.ArgumentParser(description="Play seeded schedules, and print the seed of each breach.")
parser.add_argument("count", type=int)
parser.add_argument("first", type=int, nargs="?", default=0)
args = parser.parse_args()
totals = Counter(breaches=0)
for seed in range(args.first, args.first + args.count):
    schedule = simulate(seed)
    for breach in schedule.world.breaches:
        print(f"seed {seed}: {breach}", flush=True)
    totals.update(
        schedule.world.counts,
        schedules=1,
        runs=len(schedule.runners),
        calls=len(schedule.provider.seen),
        parquet=int(schedule.scenario.parquet),
        breaches=len(schedule.world.breaches),
    )
for name, total in sorted(totals.items()):
    print(f"{total:>9,} {name}")
if args.count == 1:
    print(schedule.scenario, schedule.fingerprint(), sep="\n")
sys.exit(bool(totals["breaches"]))
