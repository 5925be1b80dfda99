"""Show progress, and draw what a test finds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from tqdm import tqdm

from morcnn.data.images import write_image
from morcnn.data.inputs.description import InputDescription
from morcnn.evaluation.drawing import draw_source
from morcnn.evaluation.plots import draw_training
from morcnn.evaluation.results import image_result
from morcnn.system.files import file_name


class ProgressBar(Hook):
    def before_train(self, runner: Any) -> None:
        self.bar = tqdm(
            total=runner.max_iters, initial=runner.iter, desc="training", unit="step", mininterval=2
        )
        runner.logger.handlers[0].addFilter(self._make_room)

    def _make_room(self, record: Any) -> bool:
        """For a line of the log. The bar is drawn again below it."""
        self.bar.clear()
        return True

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
            boxes, scores, labels = result.detections.select(
                result.detections.scores >= self.least_score
            )
            stock = {"inputs": {"visible": sample.img_path}, "description": InputDescription()}
            picture = draw_source(
                result.source or stock, runner.classes, boxes, labels, scores, result.truth.boxes
            )
            write_image(self.folder / file_name(f"{result.id}.jpg"), picture)


class TrainingCurves(Hook):
    """Keep ``curves.png`` up to date. Its points travel in the checkpoints, so a resumed run has them all."""

    FILE = "curves.png"

    def __init__(self) -> None:
        self.losses: list[tuple[int, float]] = []
        self.scores: list[tuple[int, float]] = []
        self.score_name, self.recent = "", list[float]()

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if outputs:
            self.recent.append(float(outputs["loss"]))
        if len(self.recent) > runner.max_iters // 400:
            self.losses.append((runner.iter + 1, sum(self.recent) / len(self.recent)))
            self.recent = []

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if names := [name for name in metrics or {} if name.endswith("mAP")]:
            self.score_name = names[0]
            self.scores.append((runner.iter, float(metrics[names[0]])))
        self.after_train(runner)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["curves"] = {"losses": self.losses, "scores": self.scores}

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if "curves" in checkpoint and not runner.cfg.get("load_from"):  # not a fine-tune's parent
            self.losses, self.scores = (
                checkpoint["curves"]["losses"],
                checkpoint["curves"]["scores"],
            )

    def after_train(self, runner: Any) -> None:
        if runner.rank == 0:
            draw_training(
                self.losses, self.scores, self.score_name, Path(runner.work_dir, self.FILE)
            )
