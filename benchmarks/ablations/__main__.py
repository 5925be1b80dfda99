"""Run the ablation study, and write benchmarks/results and the tables and plot in docs.

Run it again to go on after a stop: finished runs are kept. Results of variants that are not run stay.
"""

import argparse
import json
from pathlib import Path

import cv2
import torch

import morcnn  # noqa: F401  (builds mmcv's ops)

# isort: split
from benchmarks.ablations import report
from benchmarks.ablations.runs import Study
from benchmarks.ablations.variants import SCREENING, STUDY, TRIALS, VARIANTS
from morcnn.engine.process import tune_process
from morcnn.system.files import write_json, write_text
from morcnn.system.parallel import parallel_map

ROOT = Path(__file__).parents[2]
RESULTS, PAGE = ROOT / "benchmarks" / "results", ROOT / "docs" / "ablations.md"
_SPLITS = {"val": TRIALS | SCREENING, "test": STUDY}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ablations", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS, metavar="VARIANT")
    parser.add_argument("--vedai", type=Path, metavar="DIR", help="also run on this real imagery")
    parser.add_argument(
        "--fold", default="1", help="VEDAI's fold, or a pair of id lists (default: 1)"
    )
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/ablations"), metavar="DIR")
    parser.add_argument("--workers", type=int, metavar="N", help="default: a run on each core")
    args = parser.parse_args()

    tune_process()
    torch.set_num_threads(1)  # these models are too small to share out
    cv2.setNumThreads(0)
    results = {}
    for split, variants in _SPLITS.items():
        study, path = Study(args.work_dir, split, args.vedai, args.fold), RESULTS / f"{split}.json"
        jobs = [
            (name, seed)
            for name, variant in variants.items()
            if name in args.only and (args.vedai or variant.task != "vedai")
            for seed in variant.seeds
        ]
        serial = torch.cuda.is_available()
        measures = parallel_map(study.run, jobs, split, serial=serial, workers=args.workers)
        done = dict(zip(jobs, measures, strict=True))
        results[split] = json.loads(path.read_bytes()) if path.exists() else {}
        for name, _ in jobs:
            results[split][name] = [done[name, seed] for seed in variants[name].seeds]
        write_json(path, results[split])
    scores = {name: [seed["mAP"] for seed in seeds] for name, seeds in results["test"].items()}
    write_json(RESULTS / "ablations.json", scores)
    tables = report.tables(results["test"], results["val"])
    write_text(PAGE, report.with_tables(PAGE.read_text(encoding="utf-8"), tables))
    report.draw(results["test"], PAGE.with_suffix(".png"))
    print(tables["verdicts"])


if __name__ == "__main__":
    main()
