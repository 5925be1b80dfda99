"""Show progress, and draw what a test finds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from tqdm import tqdm

from morcnn.data.images import read_stack, write_image
from morcnn.evaluation.drawing import draw_boxes
from morcnn.evaluation.results import image_result
from morcnn.files import file_name


class ProgressBar(Hook):
    def before_train(self, runner: Any) -> None:
        self.bar = tqdm(
            total=runner.max_iters, initial=runner.iter, desc="training", unit="step", mininterval=2
        )

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if outputs:
            self.bar.set_postfix(
                loss=f"{runner.message_hub.get_scalar('train/loss').mean(20):.3f}", refresh=False
            )
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.bar.close()


class DrawDetections(Hook):
    """Write ``<id>.jpg`` for each tested image, or for the first ``most``."""

    def __init__(
        self, folder: str | Path, least_score: float = 0.3, most: int | None = None
    ) -> None:
        self.folder, self.least_score, self.most = Path(folder), least_score, most
        self.count = 0

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Sequence[Any] = ()
    ) -> None:
        for sample in outputs:
            if self.count == self.most:
                return
            self.count += 1
            result = image_result(sample.to_dict())
            boxes, scores, labels = (
                x[result.detections.scores >= self.least_score] for x in result.detections
            )
            image = read_stack(**(result.source or {"paths": [sample.img_path]}))
            picture = draw_boxes(image, runner.classes, boxes, labels, scores, result.truth.boxes)
            write_image(self.folder / file_name(f"{result.id}.jpg"), picture)
