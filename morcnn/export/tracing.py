"""torch's ONNX exporter, quietly."""

import logging
import math
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from onnxscript import ir
from onnxscript import opset18 as op
from onnxscript.optimizer import fold_constants
from torch import Tensor, nn

OPSET = 18


def _atan2(y: Any, x: Any) -> Any:
    """torch's own translation has an IsNaN, which OpenVINO 2026 gets wrong under AVX2."""
    slope = op.Div(y, op.Where(op.Equal(x, 0.0), 1e-20, x))
    half_turn = op.Where(op.Less(y, 0.0), -math.pi, math.pi)
    return op.Add(op.Atan(slope), op.Where(op.Less(x, 0.0), half_turn, 0.0))


def _casts_to_float16(node: ir.Node) -> bool:
    return node.op_type == "Cast" and node.outputs[0].dtype == ir.DataType.FLOAT16


def _match_kernel_types(graph: ir.Graph) -> None:
    """Folding a BatchNorm into a float16 convolution leaves its weights in float32."""
    for node in (node for node in graph if node.op_type == "Conv"):
        x, *parameters = node.inputs
        for parameter in parameters:
            if parameter.const_value is not None and x.dtype == ir.DataType.FLOAT16:
                values = parameter.const_value.numpy().astype("float16")
                parameter.const_value, parameter.dtype = (
                    ir.tensor(values, name=parameter.name),
                    x.dtype,
                )


def trace(
    module: nn.Module,
    examples: tuple[Tensor, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
    dynamic_shapes: Any = None,
    translations: Any = None,
) -> onnx.ModelProto:
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            traced = torch.export.export(
                module.eval(), examples, dynamic_shapes=dynamic_shapes, strict=False
            )
            program = torch.onnx.export(
                traced,
                input_names=inputs,
                output_names=outputs,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
                custom_translation_table={
                    torch.ops.aten.atan2.default: _atan2,
                    **(translations or {}),
                },
                optimize=False,
            )
            assert program
            if any(map(_casts_to_float16, program.model.graph)):  # store the weights in it
                fold_constants(program.model, should_fold=_casts_to_float16)
            program.optimize()
            _match_kernel_types(program.model.graph)
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
    proto = program.model_proto
    for node in proto.graph.node:  # stack traces, with the exporting user's paths
        del node.metadata_props[:]
    return proto
