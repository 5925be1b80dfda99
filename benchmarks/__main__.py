"""Check that ours and the stock way agree, then time them side by side. Weights are random."""

import argparse
import platform
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path


def main() -> None:
    # Imported here: DOTAMetric's workers import this module, and must not be slowed by us.
    import torch
    from mmengine.logging import MMLogger

    import morcnn  # noqa: F401  (builds mmcv's ops, which the stock side needs too)

    # isort: split
    from benchmarks import accelerated, data, models
    from benchmarks.timing import Row
    from morcnn.engine.process import tune_process
    from morcnn.system.parallel import core_count

    def networks(*methods: str, rounds: int = 0, **shape: object) -> Iterable[Row]:
        for method in methods:
            for training in True, False:
                yield from models.compare(method, training, rounds or args.rounds, **shape)  # type: ignore[arg-type]

    def other_sizes() -> Iterable[Row]:
        yield from networks(
            "MO R-CNN", rounds=3, size=(256, 256), batch=8 if models.GPU else 1, objects=0
        )
        if models.GPU:
            yield from networks(
                "MO R-CNN", rounds=3, size=(2048, 2048), batch=1, objects=300, together=False
            )

    def predicting(folder: Path) -> Iterable[Row]:
        from benchmarks import prediction  # needs the onnx extra

        return prediction.predicting(folder)

    def throughput() -> Iterable[Row]:
        from benchmarks.throughput import pairs_a_second  # needs the peer extra

        return pairs_a_second(args.rounds)

    parts: dict[str, Callable[[Path], Iterable[Row]]] = {
        "agreement": lambda _: models.check_agreement(),
        "morcnn": lambda _: networks("MO R-CNN"),
        "moon": lambda _: networks("MOON"),
        "stock": lambda _: accelerated.stock_detectors(args.rounds),
        "sizes": lambda _: other_sizes(),
        "memory": lambda _: models.memory_limits() if models.GPU else (),
        "run": lambda folder: data.whole_run(folder) if models.GPU else (),
        "predicting": predicting,
        "throughput": lambda _: throughput(),
        "scoring": lambda _: data.scoring(),
        "loading": data.loading,
        "opening": data.opening,
        "splitting": lambda folder: data.splitting(folder, args.dota),
        "starting": lambda _: data.starting(),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=parts,
        default=[p for p in parts if p not in ("predicting", "throughput")],
    )
    parser.add_argument("--rounds", type=int, default=15 if models.GPU else 3)
    parser.add_argument("--dota", type=Path, metavar="DIR", help="split these images and labelTxt")
    args = parser.parse_args()

    MMLogger.get_instance("benchmarks", log_level="ERROR")
    tune_process()  # as our commands do; it serves the stock side just as well
    cpuinfo = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    gpu = torch.cuda.get_device_name() if models.GPU else "no GPU"
    cores = f"{core_count()} cores of {cpu[1] if cpu else platform.processor()}"
    print(f"{gpu}; {cores}; torch {torch.__version__}\n")
    print("| work | contender | median (range) | over ours |\n|---|---|---|---|", flush=True)
    last = ""
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            for work, *cells in parts[name](Path(folder)):
                print(f"| {'' if work == last else work} | {' | '.join(cells)} |", flush=True)
                last = work


if __name__ == "__main__":
    main()
