"""mAP as an mmengine metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmrotate.registry import METRICS

from morcnn.data.labels import Labels
from morcnn.errors import ConfigError
from morcnn.evaluation.average_precision import PROTOCOLS, Detections, Matches
from morcnn.evaluation.report import Report, ap_name, format_report, make_report
from morcnn.geometry import enclosing_boxes, transform_boxes


@dataclass
class ImageResult:
    """One image's detections and objects, in the pixels of the image as read."""

    id: str
    detections: Detections
    truth: Labels
    split: str
    label_set: str | None
    source: dict[str, Any] | None


def _boxes_and_labels(instances: Mapping[str, Any] | None) -> tuple[np.ndarray, np.ndarray]:
    if not instances or "bboxes" not in instances:
        return Labels.empty()[:2]
    boxes = get_box_tensor(instances["bboxes"]).detach().float().cpu().numpy()
    if boxes.shape[-1] == 8:
        boxes = enclosing_boxes(boxes.reshape(-1, 4, 2))
    return boxes.reshape(-1, 5), instances["labels"].cpu().numpy()


def image_result(sample: Mapping[str, Any]) -> ImageResult:
    """From a data sample in its ``to_dict`` form."""
    boxes, labels = _boxes_and_labels(sample["pred_instances"])
    detections = Detections(boxes, sample["pred_instances"]["scores"].float().cpu().numpy(), labels)
    plain, ignored = (
        _boxes_and_labels(sample.get(key)) for key in ("gt_instances", "ignored_instances")
    )
    boxes, labels = map(np.concatenate, zip(plain, ignored, strict=True))
    sx, sy = sample.get("label_scale", (1, 1))
    if (sx, sy) != (1, 1):  # the pipeline loaded the labels before it resized
        boxes = transform_boxes(boxes, [[1 / sx, 0, 0], [0, 1 / sy, 0]])
    truth = Labels(boxes, labels, np.arange(len(labels)) >= len(plain[1]))
    about = sample.get("split", "unnamed"), sample.get("label_set", "given"), sample.get("source")
    return ImageResult(str(sample.get("img_id")), detections, truth, *about)


@METRICS.register_module()
class RotatedAPMetric(BaseMetric):
    """``DOTAMetric``'s score, computed in this process on exact IoU.

    Keys are ``<split>/<label set>/<protocol>/mAP``, ``.../AP50`` and ``.../AP50/<class>``, unless
    ``prefix`` replaces their first three parts. ``report`` holds the last scores in full.

    Args:
        iou_thrs: one IoU threshold or several.
        eval_mode: ``11points`` (VOC07) or ``area`` (all-point).
    """

    default_prefix = ""

    def __init__(
        self,
        iou_thrs: float | Sequence[float] = 0.5,
        eval_mode: str = "11points",
        collect_device: str = "cpu",
        prefix: str | None = None,
    ) -> None:
        super().__init__(collect_device, prefix)
        self.thresholds = np.atleast_1d(iou_thrs).tolist()
        if not self.thresholds or not all(0 < threshold <= 1 for threshold in self.thresholds):
            raise ConfigError(f"iou_thrs is {iou_thrs}; each must be above 0 and at most 1.")
        if eval_mode not in PROTOCOLS:
            raise ConfigError(f"eval_mode is '{eval_mode}'; it can be 11points or area.")
        self.eval_mode = eval_mode
        self.report: Report | None = None

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [image_result(sample) for sample in data_samples]

    def compute_metrics(self, results: list[ImageResult]) -> dict[str, float]:
        if not results or results[0].label_set is None:
            print_log("These images have no labels, so there is no score.", logger="current")
            return {}
        split, label_set = results[0].split, results[0].label_set
        matches = Matches([r.detections for r in results], [r.truth for r in results])
        about = {"split": split, "label_set": label_set, "images": len(results)}
        report = make_report(
            matches, self.dataset_meta["classes"], self.thresholds, self.eval_mode, **about
        )
        self.report = report
        print_log("\n" + format_report(report), logger="current")
        keys = [ap_name(threshold) for threshold in self.thresholds]
        scores = {key: report[key] for key in ("mAP", *keys)}
        for name, row in report["classes"].items():
            scores |= {f"{key}/{name}": row[key] for key in keys if row["objects"]}
        protocol = "voc07" if self.eval_mode == "11points" else "all-point"
        prefix = "" if self.prefix else f"{split}/{label_set}/{protocol}/"
        return {prefix + key: value for key, value in scores.items()}
