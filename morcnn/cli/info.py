"""Print a model's parameters, GFLOP and latency on this machine."""

import argparse
from pathlib import Path
from typing import Any

from morcnn.cli import options
from morcnn.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="MODEL", help="weights, thermal-drone, or a config")
    parser.add_argument(
        "--size", type=int, nargs="+", metavar="PX", help="a side, or W and H; default: the model's"
    )
    parser.add_argument("--device", help="cpu, cuda or a GPU's number; default: the GPU, if any")
    options.add_speed_arguments(parser)
    options.add_import_argument(parser)


def _build(source: str) -> tuple[Any, Any, Any]:
    """The model, its classes and its input description."""
    from mmrotate.registry import MODELS

    from morcnn.data.inputs.description import InputDescription
    from morcnn.engine.config import class_names, load_config, shipped_configs
    from morcnn.engine.inputs import stated_input
    from morcnn.inference.loading import load_model

    if Path(source).suffix in (".py", ".yaml", ".yml") or source in shipped_configs():
        cfg = load_config(source, from_scratch=True)
        (model := MODELS.build(cfg.model)).init_weights()
        return model.eval(), class_names(cfg), stated_input(cfg)
    model, stored = load_model(source)
    return model, stored["classes"], InputDescription.from_dict(stored["input"])


def run(args: argparse.Namespace) -> None:
    if args.source.casefold().endswith(".onnx"):
        raise ConfigError("info takes weights or a config, not an ONNX file.")
    options.load_framework(args)
    import torch
    from mmengine.logging import MMLogger

    from morcnn.engine.process import tune_process
    from morcnn.engine.recipes import checked_size
    from morcnn.inference.costs import measure_costs
    from morcnn.inference.devices import find_device
    from morcnn.inference.network import DEFAULT_LEAST_SCORE
    from morcnn.inference.torch_network import sensors_of

    tune_process()
    MMLogger.get_instance(f"info-{id(args)}", log_level="ERROR")
    device, (model, classes, trained) = find_device(args.device), _build(args.source)
    size = checked_size(args.size) if args.size else trained.network_size(trained.usual)
    model.test_cfg.get("rcnn", model.test_cfg).score_thr = DEFAULT_LEAST_SCORE
    paired, speed = sensors_of(model).two_streams, args.precision or "auto"
    costs = measure_costs(
        model.to(device), size, 6 if paired else 3, fast=not args.no_fast, precision=speed
    )
    on_gpu, times = device.type == "cuda", costs.milliseconds
    where = (
        torch.cuda.get_device_name(device) if on_gpu else f"CPU threads: {torch.get_num_threads()}"
    )
    print(f"classes     {', '.join(classes)}")
    print(f"input       {'a pair' if paired else 'one image'} of {size[0]}x{size[1]}")
    print(f"parameters  {costs.parameters / 1e6:.2f} M")
    print(f"GFLOP       {costs.gflop:.1f}")
    print(f"latency     {costs.median:.1f} ms ({min(times):.1f} to {max(times):.1f}; {where})")
