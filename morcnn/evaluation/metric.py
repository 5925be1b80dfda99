"""mAP as an mmengine metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmrotate.registry import METRICS

from morcnn.errors import ConfigError
from morcnn.evaluation.average_precision import PROTOCOLS, Matches
from morcnn.evaluation.report import Report, ap_name, format_report, make_report
from morcnn.evaluation.results import ImageResult, image_result, whole_images
from morcnn.evaluation.submission import write_submission


@METRICS.register_module()
class RotatedAPMetric(BaseMetric):
    """``DOTAMetric``'s score, computed in this process on exact IoU.

    Keys are ``<split>/<label set>/<protocol>/mAP``, ``.../AP50`` and ``.../AP50/<class>``, unless
    ``prefix`` replaces their first three parts. ``report`` holds the last scores in full.

    Args:
        iou_thrs: one IoU threshold or several.
        eval_mode: ``11points`` (VOC07) or ``area`` (all-point).
        merge_iou: tiles are merged into their whole images, by NMS at this IoU, before scoring.
        submission: a zip file to write for DOTA's server (Task 1). It must not exist.
    """

    default_prefix = ""

    def __init__(
        self,
        iou_thrs: float | Sequence[float] = 0.5,
        eval_mode: str = "11points",
        merge_iou: float = 0.1,
        submission: str | None = None,
        collect_device: str = "cpu",
        prefix: str | None = None,
    ) -> None:
        super().__init__(collect_device, prefix)
        self.thresholds = np.atleast_1d(iou_thrs).tolist()
        if not self.thresholds or not all(0 < threshold <= 1 for threshold in self.thresholds):
            raise ConfigError(f"iou_thrs is {iou_thrs}; each must be above 0 and at most 1.")
        if eval_mode not in PROTOCOLS:
            raise ConfigError(f"eval_mode is '{eval_mode}'; it can be 11points or area.")
        if submission and Path(submission).exists():
            raise ConfigError(f"{submission} exists; choose another name for the submission.")
        if submission:  # fail now, not after inference
            Path(submission).parent.mkdir(parents=True, exist_ok=True)
        self.eval_mode, self.merge_iou, self.submission = eval_mode, merge_iou, submission
        self.report: Report | None = None

    def score_names(self) -> list[str]:
        """The keys that scoring can give, without their prefix."""
        keys = [ap_name(threshold) for threshold in self.thresholds]
        classes = self.dataset_meta["classes"]
        return ["mAP", *keys, *(f"{key}/{name}" for key in keys for name in classes)]

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [image_result(sample) for sample in data_samples]

    def compute_metrics(self, results: list[ImageResult]) -> dict[str, float]:
        unit, images, self.inputs = "images", results, list(results)
        if results and results[0].whole:
            images = whole_images(results, self.merge_iou)
            # Without the whole images' labels, the tiles' own are all there is to score against.
            unit, results = ("whole images", images) if images[0].label_set else ("tiles", results)
        if self.submission:
            write_submission(Path(self.submission), images, self.dataset_meta["classes"])
            print_log(f"The submission for {len(images):,} images is {self.submission}", "current")
        if not results or results[0].label_set is None:
            print_log("These images have no labels, so there is no score.", logger="current")
            return {}
        split, label_set = results[0].split, results[0].label_set
        matches = Matches([r.detections for r in results], [r.truth for r in results])
        about = {"split": split, "label_set": label_set, "images": len(results), "unit": unit}
        if share := self.inputs[0].share:
            about["share"] = share
        report = make_report(
            matches, self.dataset_meta["classes"], self.thresholds, self.eval_mode, **about
        )
        self.report, self.matches, self.scored = report, matches, list(results)
        print_log("\n" + format_report(report), logger="current")
        keys = [ap_name(threshold) for threshold in self.thresholds]
        scores = {key: report[key] for key in ("mAP", *keys)}
        for name, row in report["classes"].items():
            scores |= {f"{key}/{name}": row[key] for key in keys if row["objects"]}
        protocol = "voc07" if self.eval_mode == "11points" else "all-point"
        prefix = "" if self.prefix else f"{split}/{label_set}/{protocol}/"
        return {prefix + key: value for key, value in scores.items()}
