"""torch's ONNX exporter, quietly."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

OPSET = 18


def trace(
    module: nn.Module,
    examples: tuple[Tensor, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
    dynamic_shapes: Any = None,
    translations: Any = None,
) -> onnx.ModelProto:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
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
                custom_translation_table=translations,
            )
    finally:
        logger.setLevel(level)
    assert program
    proto = program.model_proto
    for node in proto.graph.node:  # stack traces, with the exporting user's paths
        del node.metadata_props[:]
    return proto
