"""Write a model's inference weights (.safetensors), or ONNX with standard operators only (.onnx)."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from morcnn.cli import options
from morcnn.errors import ConfigError, SetupError
from morcnn.weights.shipped import shipped_weights

_MOST_IN_BATCH = 256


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
    options.add_import_argument(parser)
    onnx = parser.add_argument_group("for ONNX")
    onnx.add_argument(
        "--size",
        type=int,
        nargs=2,
        metavar=("W", "H"),
        help="of the input; default: as in training",
    )
    ending = onnx.add_mutually_exclusive_group()
    ending.add_argument("--least-score", type=float, metavar="S", help="default: 0.25")
    ending.add_argument(
        "--no-nms", action="store_true", help="end before NMS, with fixed shapes, as for TensorRT"
    )
    onnx.add_argument("--batch", type=int, metavar="N", help="with --no-nms; default: 1")
    smaller = onnx.add_mutually_exclusive_group()
    smaller.add_argument("--half", action="store_true", help="layers in float16, for a GPU")
    smaller.add_argument(
        "--int8",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="layers in 8 bits, for a CPU, fitted to these images: one folder, or two for pairs",
    )


def _check_onnx_options(args: argparse.Namespace, out: Path) -> None:
    valued = any(vars(args)[name] is not None for name in ("size", "least_score", "batch", "int8"))
    if out.suffix != ".onnx" and (valued or args.no_nms or args.half):
        raise ConfigError(
            "--size, --least-score, --no-nms, --batch, --half and --int8 are for ONNX."
        )
    if not 0 <= (args.least_score or 0) <= 1:
        raise ConfigError("--least-score lies in 0..1.")
    if args.batch is not None and not 1 <= args.batch <= (_MOST_IN_BATCH if args.no_nms else 1):
        raise ConfigError(f"--batch is 1 or, with --no-nms, up to {_MOST_IN_BATCH}.")
    if out.suffix == ".onnx" and not (find_spec("onnxscript") and find_spec("onnxruntime")):
        raise SetupError("ONNX export needs more packages: pip install onnxscript onnxruntime")


def run(args: argparse.Namespace) -> None:
    is_exported = args.weights.suffix == ".safetensors" or str(args.weights) in shipped_weights()
    following = "onnx" if is_exported else "safetensors"
    out = args.out or args.weights.with_suffix(f".{args.format or following}")
    if out.suffix[1:] not in ([args.format] if args.format else ["safetensors", "onnx"]):
        raise ConfigError(f"--out must end in .{args.format or 'safetensors or .onnx'}")
    if out.exists() and not args.overwrite:
        raise ConfigError(f"{out} exists. Choose another --out, or add --overwrite.")
    _check_onnx_options(args, out)
    options.load_framework(args)
    from morcnn.engine.describing import describe_by_config
    from morcnn.inference.loading import load_model
    from morcnn.inference.network import DEFAULT_LEAST_SCORE
    from morcnn.weights.writing import save_weights

    given = describe_by_config(args.weights, args.config, args.data_root) if args.config else None
    model, description = load_model(args.weights, given)
    if out.suffix == ".onnx":
        from morcnn.export.onnx_model import export_onnx

        least_score = DEFAULT_LEAST_SCORE if args.least_score is None else args.least_score
        width, height = export_onnx(
            model,
            description,
            out,
            args.size,
            None if args.no_nms else least_score,
            batch=args.batch or 1,
            half=args.half,
            int8=args.int8 or (),
        )
        print(f"Wrote {out}, for inputs of {width}x{height} pixels")
    else:
        save_weights(out, model, description)
        print(f"Wrote {out}")
