"""``nms_pre_total``: keep an RPN's best proposals over all levels, before NMS. MOON's paper does."""

from typing import Any

from mmengine.structures import InstanceData


class ProposalLimit:
    """Runs before the post-processing of one RPN head, of whichever class."""

    def __init__(self, head: Any) -> None:
        self.head = head

    def __call__(self, results: InstanceData, cfg: Any, *args: Any, **kwargs: Any) -> InstanceData:
        if most := cfg.get("nms_pre_total"):
            results = results[results.scores.argsort(descending=True)[:most]]
        return type(self.head)._bbox_post_process(self.head, results, cfg, *args, **kwargs)


def limit_proposals(detector: Any) -> None:
    if hasattr(head := getattr(detector, "rpn_head", None), "_bbox_post_process"):
        detector.rpn_head._bbox_post_process = ProposalLimit(head)
