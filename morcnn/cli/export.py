"""Write a model's inference weights (.safetensors), or ONNX with standard operators only (.onnx)."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from morcnn.cli import options
from morcnn.errors import ConfigError, SetupError
from morcnn.weights.shipped import shipped_weights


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
    options.add_import_argument(parser)


def run(args: argparse.Namespace) -> None:
    is_exported = args.weights.suffix == ".safetensors" or str(args.weights) in shipped_weights()
    following = "onnx" if is_exported else "safetensors"
    out = args.out or args.weights.with_suffix(f".{args.format or following}")
    if out.suffix[1:] not in ([args.format] if args.format else ["safetensors", "onnx"]):
        raise ConfigError(f"--out must end in .{args.format or 'safetensors or .onnx'}")
    if out.exists() and not args.overwrite:
        raise ConfigError(f"{out} exists. Choose another --out, or add --overwrite.")
    if out.suffix == ".onnx" and not find_spec("onnxscript"):
        raise SetupError("ONNX export needs one more package: pip install onnxscript")
    options.load_framework(args)
    from morcnn.engine.describing import describe_by_config
    from morcnn.inference.loading import load_model
    from morcnn.weights.writing import save_weights

    given = describe_by_config(args.weights, args.config, args.data_root) if args.config else None
    model, description = load_model(args.weights, given)
    if out.suffix == ".onnx":
        from morcnn.export.onnx_model import export_onnx

        width, height = export_onnx(model, description, out, args.size, args.least_score)
        print(f"Wrote {out}, for inputs of {width}x{height} pixels")
    else:
        save_weights(out, model, description)
        print(f"Wrote {out}")
