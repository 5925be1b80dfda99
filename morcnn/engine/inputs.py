"""Give every data set of a run the same input description, and the weights their record of it."""

from dataclasses import replace

from mmengine import Config
from mmengine.logging import print_log

from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.source import Size
from morcnn.engine.config import checked_datasets
from morcnn.engine.nodes import resize_steps


def network_scale(cfg: Config) -> tuple[Size | None, bool]:
    """The scale and ``keep_ratio`` with which the config scores, or else trains."""
    loaders = "test_dataloader", "val_dataloader", "train_dataloader"
    for step in (step for loader in loaders for step in resize_steps(cfg, loader)):
        scale = (step["scale"],) * 2 if isinstance(step["scale"], int) else tuple(step["scale"])
        if all(isinstance(side, int) for side in scale):  # RandomResize has a range
            return scale, step.get("keep_ratio", step["type"] == "TwoStreamRResize")
    return None, True


def with_network_scale(description: InputDescription, cfg: Config) -> InputDescription:
    scale, keep_ratio = network_scale(cfg)
    return replace(description, scale=scale, keep_ratio=keep_ratio)


def stated_input(cfg: Config) -> InputDescription:
    """What the config alone says of the training images."""
    own = [dataset.description for _, dataset in checked_datasets(cfg, "train_dataloader")]
    return with_network_scale(own[0] if own else InputDescription(), cfg)


def read_as(cfg: Config, description: InputDescription, *loaders: str) -> None:
    """The loaders' data sets read as described, but for their border and the options they state."""
    for loader in loaders:
        for node, _ in checked_datasets(cfg, loader):
            node["trained_input"] = description.to_dict()


def set_test_scale(cfg: Config, scale: Size, keep_ratio: bool | None = None) -> None:
    for step in resize_steps(cfg, "test_dataloader"):
        step.update(scale=scale, **{} if keep_ratio is None else {"keep_ratio": keep_ratio})


def test_at_trained_scale(cfg: Config, trained: InputDescription) -> None:
    own, _ = network_scale(cfg)
    if trained.scale:
        set_test_scale(cfg, trained.scale, trained.keep_ratio)
        if own and own != trained.scale:
            advice = f"For the config's, add --scale {own[0]} {own[1]}."
            print_log(f"Testing at the weights' scale, {trained.scale}. {advice}", "current")
