"""Two more settings for an RPN's proposals, which both act before NMS.

``nms_pre_total`` keeps the best over all levels, as MOON's paper does. ``least_objectness`` drops
those that score no higher: a trained RPN rules most out, and the box head need not look at them.
"""

from typing import Any

from mmengine.structures import InstanceData

KEYS = "nms_pre_total", "least_objectness"


class ProposalLimit:
    """Runs before the post-processing of one RPN head, of whichever class."""

    def __init__(self, head: Any) -> None:
        self.head = head

    def __call__(self, results: InstanceData, cfg: Any, *args: Any, **kwargs: Any) -> InstanceData:
        if most := cfg.get("nms_pre_total"):
            results = results[results.scores.argsort(descending=True)[:most]]
        if least := cfg.get("least_objectness"):
            results = results[results.scores > least]
        return type(self.head)._bbox_post_process(self.head, results, cfg, *args, **kwargs)


def limit_proposals(detector: Any) -> None:
    if hasattr(head := getattr(detector, "rpn_head", None), "_bbox_post_process"):
        detector.rpn_head._bbox_post_process = ProposalLimit(head)
