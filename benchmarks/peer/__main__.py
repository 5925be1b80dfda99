"""Train our fast models and YOLO26-OBB for the same wall time, and score both with our metric.

It needs the `peer` extra. Finished runs are kept, so a stopped benchmark goes on where it was.
"""

import argparse
import json
import multiprocessing
import os
import sys
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

os.environ |= {
    "YOLO_OFFLINE": "1",  # no downloads, and no usage reports
    "YOLO_AUTOINSTALL": "0",
}

import torch

from benchmarks.peer import report
from benchmarks.peer.run import RESULT_NAME, Run, train_and_score
from morcnn.engine.process import tune_process
from morcnn.system.files import write_json
from morcnn.system.parallel import core_count

CONTENDERS = ("yolo26n", "yolo26s", "swift-s-scratch", "swift-s")


def _train_together(runs: Sequence[Run], args: argparse.Namespace) -> None:
    device = "a GPU and " if torch.cuda.is_available() else ""
    machine = f"{len(runs)} at once on {device}{core_count()} cores"
    settings = 60 * args.minutes, -(-core_count() // len(runs)), machine, args.test
    print(f"Training {', '.join(f'{run.contender} on {run.dataset}' for run in runs)}", flush=True)
    start = multiprocessing.get_context("spawn").Process
    processes = [start(target=train_and_score, args=(run, *settings)) for run in runs]
    for process in processes:
        process.start()
    for run, process in zip(runs, processes, strict=True):
        process.join()
        if process.exitcode:
            print(f"A run failed; see {run.folder / 'output.log'}", file=sys.stderr)


def _report(runs: Sequence[Run], args: argparse.Namespace) -> None:
    results = [json.loads((run.folder / RESULT_NAME).read_bytes()) for run in runs]
    record = args.record or args.out / "peer.json"
    earlier = json.loads(record.read_bytes()) if args.record and record.exists() else {}
    results, times = report.merged(earlier.get("runs", []), results), earlier.get("latency", {})
    print(report.table(results), flush=True)
    if not args.no_latency and (timed := [r for r in runs if r.dataset == report.LATENCY_DATASET]):
        from benchmarks.peer import latency  # it loads every runtime

        tune_process()
        times = latency.measure(timed)
    write_json(record, {"runs": results, "latency": times})
    report.draw(results, times, args.out / "peer.png")
    print(f"The figure is in {args.out}, and every number in {record}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peer", description=__doc__)
    for name in report.TITLES:
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help="that data set's folder")
    parser.add_argument("--contenders", nargs="+", default=CONTENDERS, metavar="NAME")
    parser.add_argument("--minutes", type=float, default=5, help="of training, for each run")
    parser.add_argument("--jobs", type=int, default=1, help="runs of one side at once")
    parser.add_argument("--test", action="store_true", help="score the test splits too")
    parser.add_argument("--no-latency", action="store_true", help="do not time prediction")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/peer"), metavar="DIR")
    parser.add_argument(
        "--record", type=Path, metavar="FILE", help="add to these results from the same hardware"
    )
    args = parser.parse_args()

    args.out = args.out.absolute() / f"{args.minutes:g}min-{'test' if args.test else 'val'}"
    runs = [
        Run(name, vars(args)[name], contender, args.out / name / contender)
        for name in report.TITLES
        for contender in args.contenders
        if vars(args)[name]
    ]
    if not runs or args.jobs < 1 or args.minutes <= 0:
        parser.error("give at least one data set's folder, and --jobs and --minutes above 0")
    for is_peer in True, False:  # the sides never share the machine, so neither slows the other
        own = [r for r in runs if r.is_peer == is_peer and not (r.folder / RESULT_NAME).exists()]
        for together in batched(own, args.jobs):
            _train_together(together, args)
    if not all((run.folder / RESULT_NAME).exists() for run in runs):
        sys.exit(1)
    _report(runs, args)


if __name__ == "__main__":
    main()
