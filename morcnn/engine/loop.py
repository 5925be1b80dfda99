"""A training loop that stops cleanly, resumes exactly and survives a bad batch."""

import contextlib
import math
import signal
import threading
from collections.abc import Iterator
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop

from morcnn.engine.batches import SeededBatches, derived_seed
from morcnn.engine.checkpointing import STOP_TEMPLATE, CheckpointFiles
from morcnn.errors import Interrupted, TrainingError

MOST_BAD_STEPS = 10
"""Steps in a row with a non-finite loss, after which the run stops."""


@LOOPS.register_module()
class ResumableTrainLoop(EpochBasedTrainLoop):
    """All randomness is derived from the seed and the step, so none has to be stored."""

    _epoch: int
    _iter: int
    _signal = 0
    _validating = False

    def run(self) -> torch.nn.Module:
        for sampler in (
            self.dataloader.sampler,
            getattr(self.dataloader.batch_sampler, "sampler", None),
        ):
            if hasattr(sampler, "seed"):  # it was made before a checkpoint gave the run its seed
                sampler.seed = self.runner.seed  # type: ignore[union-attr]
        self._loader = SeededBatches(self.dataloader)
        self._skipped: list[list[str]] = []
        self._batches: list[tuple[bool, list[str]]] = []
        self._statistics = [
            b for name, b in self.runner.model.named_buffers() if "running_" in name
        ]
        self._good_statistics = [b.clone() for b in self._statistics]
        try:
            with self._catching_signals(), contextlib.closing(self._loader):
                return super().run()
        except Interrupted as stop:
            if self._iter:
                progress = {"epoch": self._epoch, "iter": self._iter}
                folder, name = (
                    CheckpointFiles.of(self.runner.cfg).folder,
                    STOP_TEMPLATE.format(self._iter),
                )
                self.runner.save_checkpoint(str(folder), name, meta=progress)
            message = (
                f"Stopped after step {self._iter}. To go on, run the same command with --resume."
            )
            raise Interrupted(message, stop.signal) from None

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def request_stop(number: int, _: Any) -> None:
            if self._validating:
                raise Interrupted("", number)
            self._signal = number

        stops = (
            (signal.SIGINT, signal.SIGTERM)
            if threading.current_thread() is threading.main_thread()
            else ()
        )
        before = {number: signal.signal(number, request_stop) for number in stops}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def run_epoch(self) -> None:
        runner, self._validating = self.runner, False
        done = self._iter - self._epoch * len(self.dataloader)
        runner.call_hook("before_train_epoch")
        runner.model.train()
        batches = self._loader.epoch(done, runner.seed, runner.rank, self._epoch)
        for index, batch in enumerate(batches, done):
            self._stop_if_asked()
            torch.manual_seed(derived_seed(runner.seed, runner.rank, self._iter))
            self.run_iter(index, batch)
        runner.call_hook("after_train_epoch")
        self._epoch += 1
        self._stop_if_asked()
        self._validating = True

    def _stop_if_asked(self) -> None:
        number = self._signal
        if self.runner.distributed:  # every rank must stop at the same step
            all_reduce(shared := torch.tensor(number), "max")
            number = int(shared)
        if number:
            raise Interrupted("", number)

    def run_iter(self, idx: int, data_batch: Any) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        outputs = runner.model.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        if (norm := getattr(runner.optim_wrapper, "gradient_norm", None)) is not None:
            outputs["grad_norm"] = norm
        values = torch.stack([value.detach().float() for value in outputs.values()]).tolist()
        logged = dict(zip(outputs, values, strict=True))
        good = all(map(math.isfinite, values))
        if self._statistics:  # a bad batch spoils BatchNorm's statistics in the forward pass
            pair = self._good_statistics, self._statistics
            torch._foreach_copy_(*(pair if good else pair[::-1]))
        images = [str(sample.get("img_path")) for sample in data_batch["data_samples"]]
        self._batches.append((math.isfinite(logged.get("loss", 0)), images))
        if runner.optim_wrapper.should_update():  # the last of the batches that it accumulates
            self._end_step(good)
        outputs = logged if good else {}
        runner.call_hook("after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _end_step(self, good: bool) -> None:
        batches, self._batches = self._batches, []
        if good and all(finite for finite, _ in batches):
            self._skipped.clear()
            return
        suspects = [own for finite, own in batches if not finite] or [own for _, own in batches]
        images = [name for own in suspects for name in own]
        self._skipped.append(images)
        self.runner.logger.warning(
            f"Step {self._iter + 1} skipped, not finite: {', '.join(images)}"
        )
        if len(self._skipped) >= MOST_BAD_STEPS:
            names = dict.fromkeys(name for images in self._skipped for name in images)
            heading = f"The loss was not finite for {MOST_BAD_STEPS} steps in a row, on:"
            advice = "Those steps changed no weights. Check the images, or lower the learning rate."
            raise TrainingError("\n  ".join([heading, *names]) + f"\n{advice}")
