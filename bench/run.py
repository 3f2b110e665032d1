#!/usr/bin/env python3
"""Times xorlane, the memory floor and each peer on the cases of cases.csv, by the method of method.py."""

import argparse
import csv
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cub
import torch
from cases import DATA, read_cases
from method import measure, verdict
from ours import ours, precompile
from peers import PEERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("cases.csv"))
    parser.add_argument("--only", default="", help="run the cases whose name matches")
    parser.add_argument("--data", choices=DATA, default="normal")
    parser.add_argument("--skip", action="append", default=[], help="leave a contender out")
    parser.add_argument("--csv", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers' deprecation and tuning notices.

    contenders = {"xorlane": ours} | {name: peer for name, peer in PEERS.items() if name not in options.skip}

    print(torch.cuda.get_device_name(), "- microseconds a call")
    rows = []
    cases = [case for case in read_cases(options.cases) if re.search(options.only, case.name)]
    precompile(cases)
    if "cub_unsorted" in contenders:
        with ThreadPoolExecutor() as pool:
            list(pool.map(cub.top_k, cases))
    for case in cases:
        times = measure(case, options.data, contenders)
        figures = " ".join(f"{name}={time:.1f}" for name, time in times.items())
        print(f"{case.name:36} {figures}{verdict(case.goal, times)}", flush=True)
        rows.append({"case": case.name} | {name: f"{t:.2f}" for name, t in times.items()})
        if options.csv:
            with options.csv.open("w", newline="") as file:
                writer = csv.DictWriter(file, ["case", "floor", *contenders], lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
