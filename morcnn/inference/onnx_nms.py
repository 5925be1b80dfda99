"""Rotated NMS as an ONNX Loop of standard operators, with the IoU of ``morcnn.ops.overlap``."""

import itertools
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from morcnn.ops import overlap


class _Value:
    """A tensor's name in a graph under construction. Arithmetic on it adds nodes."""

    def __init__(self, graph: "_Graph", name: str) -> None:
        self.graph, self.name = graph, name

    def __add__(self, other: Any) -> "_Value":
        return self.graph("Add", self, other)

    def __sub__(self, other: Any) -> "_Value":
        return self.graph("Sub", self, other)

    def __mul__(self, other: Any) -> "_Value":
        return self.graph("Mul", self, other)

    def __truediv__(self, other: Any) -> "_Value":
        return self.graph("Div", self, other)

    def __lt__(self, other: Any) -> "_Value":
        return self.graph("Less", self, other)

    def __neg__(self) -> "_Value":
        return self.graph("Neg", self)


class _Graph:
    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.names = (f"{prefix}{i}" for i in itertools.count())

    def __call__(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node. An input is a value, a value's name, or a constant."""
        given, made = [self._name(x) for x in inputs], [next(self.names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, given, made, **attributes))
        values = [_Value(self, name) for name in made]
        return values if outputs > 1 else values[0]

    def _name(self, x: Any) -> str:
        if isinstance(x, _Value | str):
            return x if isinstance(x, str) else x.name
        array = np.array(x, np.float32 if isinstance(x, float) else np.int64)
        return self("Constant", value=numpy_helper.from_array(array)).name

    def pair_iou(self) -> Callable[..., _Value]:
        """``overlap.rotated_pair_iou``, adding its nodes to this graph."""
        kinds = {"abs": "Abs", "cos": "Cos", "sin": "Sin", "where": "Where", "minimum": "Min"}
        xp = SimpleNamespace(
            **{name: lambda *x, kind=kind: self(kind, *x) for name, kind in kinds.items()}
        )
        xp.clamp = lambda x, low, high: self("Min", self("Max", x, low), high)
        scope: dict[str, Any] = {"xp": xp}
        for function in overlap.share, overlap.edge_area, overlap.rotated_pair_iou:
            scope[function.__name__] = FunctionType(function.__code__, scope)
        return scope["rotated_pair_iou"]


def _info(name: str, kind: int, shape: list[Any]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def nms_nodes(
    boxes: str, scores: str, labels: str, least_score: float, iou_threshold: float, most: int
) -> tuple[list[NodeProto], list[ValueInfoProto]]:
    """The nodes that turn candidates, best first, into the outputs ``boxes``, ``scores`` and ``labels``."""
    # Each turn keeps the best candidate left, and drops it and those that it suppresses.
    turn = _Graph("nms_turn_")
    left, kept = "nms_left", "nms_kept"
    best, rest = turn("Slice", left, [0], [1]), turn("Slice", left, [1], [1 << 30])
    fields = [
        turn("Gather", turn("Gather", boxes, which), i, axis=1)
        for which in (best, rest)
        for i in range(5)
    ]
    rivals = turn("Equal", turn("Gather", labels, best), turn("Gather", labels, rest))
    beaten = turn("And", rivals, turn("Greater", turn.pair_iou()(*fields), float(iou_threshold)))
    rest = turn("Compress", rest, turn("Not", beaten), axis=0)
    outputs = turn("Greater", turn("Size", rest), 0), rest, turn("Concat", kept, best, axis=0)
    state: list[tuple[int, list[Any]]] = [
        (TensorProto.BOOL, []),
        (TensorProto.INT64, [None]),
        (TensorProto.INT64, [None]),
    ]
    body = helper.make_graph(
        turn.nodes,
        "nms",
        [
            _info("nms_count", TensorProto.INT64, []),
            *(
                _info(name, *kind)
                for name, kind in zip(("nms_more", left, kept), state, strict=True)
            ),
        ],
        [_info(value.name, *kind) for value, kind in zip(outputs, state, strict=True)],
    )

    graph = _Graph("nms_")
    start = graph("Squeeze", graph("NonZero", graph("Greater", scores, float(least_score))), [0])
    any_left, none = graph("Greater", graph("Size", start), 0), graph("Slice", start, [0], [0])
    _, chosen = graph("Loop", most, any_left, start, none, outputs=2, body=body)
    results = {
        "boxes": (boxes, TensorProto.FLOAT, ["N", 5]),
        "scores": (scores, TensorProto.FLOAT, ["N"]),
        "labels": (labels, TensorProto.INT64, ["N"]),
    }
    graph.nodes += [
        helper.make_node("Gather", [source, chosen.name], [name])
        for name, (source, *_) in results.items()
    ]
    return graph.nodes, [_info(name, kind, shape) for name, (_, kind, shape) in results.items()]  # type: ignore[arg-type]
