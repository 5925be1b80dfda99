"""Train YOLO26-OBB from scratch for a given time, on the images and labels that ours gets."""

import copy
import json
import shutil
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config
from ultralytics import YOLO
from ultralytics.models.yolo.obb import OBBTrainer

from benchmarks.peer.clock import Clock
from benchmarks.peer.data import Split
from morcnn.data.geometry import box_corners
from morcnn.engine.inputs import network_scale
from morcnn.engine.nodes import nested_dicts
from morcnn.evaluation.detections import Detections
from morcnn.fast.precision import has_native_bfloat16

SUFFIX = ".pt"
NMS_IOUS = (0.7, 0.5, 0.3)
"""Its default, and two more. The validation split chooses."""
_SCORED_AT_ONCE = 16


def image_size(cfg: Config) -> int:
    return max(network_scale(cfg)[0] or (640,))


def _write_sample(split: Split, index: int, folder: Path) -> None:
    """Ultralytics reads an array that lies beside an image in its place, with any channels."""
    image, pixels, truth = split.paths(index)[0], split.pixels(index), split.truths[index]
    for part in "images", "labels":
        (folder / part).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(image, folder / "images" / f"{index}{image.suffix}")
    np.save(folder / "images" / f"{index}.npy", pixels)
    # It would drop a whole image for one corner outside.
    corners = (box_corners(truth.boxes) / pixels.shape[1::-1]).clip(0, 1).reshape(-1, 8)
    rows = np.column_stack([truth.classes, corners])
    np.savetxt(folder / "labels" / f"{index}.txt", rows, "%d" + " %.6f" * 8)


def _write_dataset(split: Split, folder: Path) -> Path:
    for index in range(len(split.samples)):
        _write_sample(split, index, folder / "train")
    _write_sample(split, 0, folder / "val")  # it insists on one, which is never scored
    about = {"train": "train", "val": "val", "names": split.classes}
    path = folder / "data.yaml"
    path.write_text(json.dumps(about | {"channels": split.pixels(0).shape[2]}))
    return path


class _Trainer(OBBTrainer):
    """Like ours, it spends no time on validation or checkpoints."""

    def build_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        """Its own choice for under 10,000 steps. Given a time, it would choose as for 100 epochs."""
        return super().build_optimizer(*args, **kwargs | {"iterations": 0})

    def validate(self) -> tuple[dict[str, float], None]:
        return {}, None

    def save_model(self) -> bool:
        return False

    def final_eval(self) -> None:
        pass


def train(cfg: Config, model: str, clock: Clock, workers: int) -> None:
    flips = [own for own in nested_dicts(cfg.train_dataloader) if "Flip" in str(own.get("type"))]
    has_up = all(flip.get("direction") == "horizontal" for flip in flips)
    gpu, batch = torch.cuda.is_available(), cfg.train_dataloader.batch_size
    settings = {
        "model": f"{model}-obb.yaml",
        "data": str(_write_dataset(Split(cfg, "train"), clock.folder / "data")),
        "time": clock.seconds / 3600,
        "imgsz": image_size(cfg),
        "batch": batch,
        "nbs": batch,  # by default it steps once in 64 images, which short runs cannot afford
        "flipud": 0 if has_up else 0.5,
        "amp": "bf16" if gpu and has_native_bfloat16(torch.device("cuda")) else gpu,
        "cache": "ram",
        "workers": workers,
        "save_dir": str(clock.folder),
        **dict.fromkeys(("pretrained", "val", "plots", "save", "deterministic"), False),
    }
    trainer = _Trainer(overrides=settings)

    def save(path: Path) -> None:
        torch.save(
            {"model": copy.deepcopy(trainer.ema.ema).half(), "train_args": vars(trainer.args)}, path
        )

    trainer.add_callback("on_train_start", lambda _: clock.start())
    trainer.add_callback("on_train_batch_end", lambda _: clock.after_step(batch, save))
    trainer.train()
    shutil.rmtree(clock.folder / "data")
    if not clock.over:  # its own clock stopped it first
        clock.keep(save)


def detections(result: Any) -> Detections:
    found = result.obb.cpu().numpy()
    return Detections(found.xywhr, found.conf, found.cls.astype(np.int64))


def detect(cfg: Config, weights: Path, split: Split, nms_iou: float) -> list[Detections]:
    model, found = YOLO(weights), list[Detections]()
    settings = {"imgsz": image_size(cfg), "conf": 0.001, "iou": nms_iou, "verbose": False}
    for images in batched(map(split.pixels, range(len(split.samples))), _SCORED_AT_ONCE):
        found += map(detections, model.predict(list(images), **settings))
    return found
