"""Rotated NMS as an ONNX Loop of standard operators, with the IoU of ``morcnn.overlap``."""

import onnx
import torch
from torch import Tensor, nn

from morcnn.export.tracing import trace
from morcnn.ops.iou import overlap

CANDIDATES = "candidate_boxes", "candidate_scores", "candidate_labels"

# Each turn keeps the best candidate left, and drops it and those that it suppresses.
_GRAPH = """
nms (float[K, 5] candidate_boxes, float[K] candidate_scores, int64[K] candidate_labels)
    => (float[N, 5] boxes, float[N] scores, int64[N] labels) {
    nms_zero = Constant <value_ints = [0]> ()
    nms_none = Constant <value_int = 0> ()
    nms_likely = Greater(candidate_scores, nms_least_score)
    nms_places = NonZero(nms_likely)
    nms_start = Squeeze(nms_places, nms_zero)
    nms_count = Size(nms_start)
    nms_any = Greater(nms_count, nms_none)
    nms_empty = Slice(nms_start, nms_zero, nms_zero)
    nms_unseen, nms_chosen = Loop(nms_most, nms_any, nms_start, nms_empty) <body =
        turn (int64 nms_turn, bool nms_more, int64[A] nms_left, int64[B] nms_kept)
            => (bool nms_go_on, int64[C] nms_now_left, int64[D] nms_now_kept) {
            nms_one = Constant <value_ints = [1]> ()
            nms_end = Constant <value_ints = [1073741824]> ()
            nms_best = Slice(nms_left, nms_zero, nms_one)
            nms_rest = Slice(nms_left, nms_one, nms_end)
            iou_best = Gather(candidate_boxes, nms_best)
            iou_rest = Gather(candidate_boxes, nms_rest)
            iou_values = RotatedIoU(iou_best, iou_rest)
            nms_close = Greater(iou_values, nms_iou_threshold)
            nms_best_label = Gather(candidate_labels, nms_best)
            nms_rest_labels = Gather(candidate_labels, nms_rest)
            nms_rivals = Equal(nms_best_label, nms_rest_labels)
            nms_beaten = And(nms_rivals, nms_close)
            nms_spared = Not(nms_beaten)
            nms_now_left = Compress <axis = 0> (nms_rest, nms_spared)
            nms_now_kept = Concat <axis = 0> (nms_kept, nms_best)
            nms_now_count = Size(nms_now_left)
            nms_go_on = Greater(nms_now_count, nms_none)
        }>
    boxes = Gather(candidate_boxes, nms_chosen)
    scores = Gather(candidate_scores, nms_chosen)
    labels = Gather(candidate_labels, nms_chosen)
}
"""


class _IoU(nn.Module):
    def forward(self, best: Tensor, rest: Tensor) -> Tensor:
        return overlap.rotated_pair_iou(*best.unbind(1), *rest.unbind(1))


def _write_out_iou(body: onnx.GraphProto) -> None:
    """Put torch's own export of the IoU in the place of the RotatedIoU node."""
    examples, shapes = (torch.ones(1, 5), torch.ones(3, 5)), (None, {0: torch.export.Dim("rest")})
    traced = trace(_IoU(), examples, ["best", "rest"], ["values"], shapes)
    iou = onnx.compose.add_prefix_graph(traced.graph, "iou_")
    nodes = [
        new for old in body.node for new in (iou.node if old.op_type == "RotatedIoU" else [old])
    ]
    body.CopyFrom(
        onnx.helper.make_graph(nodes, body.name, body.input, body.output, iou.initializer)
    )


def nms_graph(least_score: float, iou_threshold: float, most: int) -> onnx.GraphProto:
    """From candidates, best first, to the outputs ``boxes``, ``scores`` and ``labels``."""
    graph = onnx.parser.parse_graph(_GRAPH)
    loop = next(node for node in graph.node if node.op_type == "Loop")
    _write_out_iou(loop.attribute[0].g)
    graph.initializer.extend(
        [
            onnx.helper.make_tensor("nms_least_score", onnx.TensorProto.FLOAT, [], [least_score]),
            onnx.helper.make_tensor(
                "nms_iou_threshold", onnx.TensorProto.FLOAT, [], [iou_threshold]
            ),
            onnx.helper.make_tensor("nms_most", onnx.TensorProto.INT64, [], [most]),
        ]
    )
    return graph


def append_nms(graph: onnx.GraphProto, least_score: float, iou_threshold: float, most: int) -> None:
    """To a graph whose outputs are the ``CANDIDATES``."""
    nms = nms_graph(least_score, iou_threshold, most)
    graph.node.extend(nms.node)
    graph.initializer.extend(nms.initializer)
    del graph.output[:]
    graph.output.extend(nms.output)
