"""Keep a model's limits on proposals and detections from dropping objects in a large window."""

from typing import Any

_FIRST_LIMIT, _LAST_LIMIT = 6000, 100_000
_BOXES_PER_OBJECT = 20
"""Several proposals land on each object, and many on none."""


class BoxLimits:
    """The limits grow with the window's area. As most windows are sparse, they first grow to
    6,000 only, and further where that many boxes may have been too few."""

    def __init__(self, test_cfg: Any) -> None:
        self._final = test_cfg.get("rcnn", test_cfg)
        stages = [stage for stage in (test_cfg.get("rpn"), self._final) if stage]
        keys = "nms_pre", "nms_pre_total", "max_per_img"
        self._trained = [
            (own, key, own[key]) for own in stages for key in keys if own.get(key, 0) > 0
        ]
        self.start(1)

    def start(self, area_ratio: float) -> None:
        """For windows with this many times the training images' area, as the network sees them."""
        self._ratio = area_ratio
        self._allow(_FIRST_LIMIT)

    def _allow(self, limit: int) -> None:
        self._limit = limit
        for stage, key, trained in self._trained:
            stage[key] = max(trained, min(round(trained * self._ratio), limit))

    def _may_bind(self, found: int) -> bool:
        held_back = any(stage[key] < round(n * self._ratio) for stage, key, n in self._trained)
        return held_back and found * _BOXES_PER_OBJECT > self._limit

    def raise_for(self, found: int) -> bool:
        """Whether a window with that many detections must be run again, with the limits now raised."""
        if self._limit == _LAST_LIMIT or not self._may_bind(found):
            return False
        self._allow(min(2 * found * _BOXES_PER_OBJECT, _LAST_LIMIT))
        return True

    def reached(self, found: int) -> bool:
        return self._may_bind(found) or 0 < self._final.get("max_per_img", 0) <= found
