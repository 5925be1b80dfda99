"""Write a model's inference weights (.safetensors), or ONNX with standard operators only (.onnx)."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import morcnn
from morcnn.errors import ConfigError, MissingFolder, SetupError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", type=Path, help="a checkpoint or model.safetensors")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: beside the weights")
    parser.add_argument(
        "--format", choices=["safetensors", "onnx"], help="default: by --out, else the next form"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument("--config", help="for a checkpoint that another tool wrote")
    parser.add_argument(
        "--data-root", metavar="DIR", help="with --config: the training data, to measure"
    )
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("W", "H"), help="ONNX input; default: as in training"
    )
    parser.add_argument(
        "--least-score", type=float, default=0.25, metavar="S", help="for ONNX; default: 0.25"
    )


def _description(args: argparse.Namespace) -> dict[str, Any]:
    """The config gives the model. The input is the one that the weights store, if they do."""
    from morcnn.data.inputs.description import InputDescription
    from morcnn.data.inputs.measure import measure_inputs
    from morcnn.engine.config import build_dataset, class_names, load_config
    from morcnn.engine.inputs import stated_input, with_network_scale
    from morcnn.engine.weights import describe_model
    from morcnn.weights.reading import read_checkpoint

    cfg = load_config(args.config, data_root=args.data_root)
    if stored := read_checkpoint(args.weights)["description"]:
        trained = InputDescription.from_dict(stored["input"])
        return describe_model(cfg, class_names(cfg), trained, stored["trained_on"])
    try:
        inputs = with_network_scale(measure_inputs(build_dataset(cfg, "train_dataloader")), cfg)
    except (MissingFolder, ConfigError, OSError):
        if args.data_root:
            raise
        print(
            "The training images are not at hand (--data-root), so their size is taken to be the scale."
        )
        inputs = stated_input(cfg)
    return describe_model(cfg, class_names(cfg), inputs)


def run(args: argparse.Namespace) -> None:
    following = "onnx" if args.weights.suffix == ".safetensors" else "safetensors"
    out = args.out or args.weights.with_suffix(f".{args.format or following}")
    if out.suffix[1:] not in ([args.format] if args.format else ["safetensors", "onnx"]):
        raise ConfigError(f"--out must end in .{args.format or 'safetensors or .onnx'}")
    if out.exists() and not args.overwrite:
        raise ConfigError(f"{out} exists. Choose another --out, or add --overwrite.")
    if out.suffix == ".onnx" and not find_spec("onnxscript"):
        raise SetupError("ONNX export needs one more package: pip install onnxscript")
    morcnn.register()
    from morcnn.engine.weights import save_weights
    from morcnn.inference.loading import load_model

    model, description = load_model(args.weights, _description(args) if args.config else None)
    if out.suffix == ".onnx":
        from morcnn.inference.onnx_export import export_onnx

        width, height = export_onnx(model, description, out, args.size, args.least_score)
        print(f"Wrote {out}, for inputs of {width}x{height} pixels")
    else:
        save_weights(out, model.state_dict(), description)
        print(f"Wrote {out}")
