"""Load pretrained weights into a backbone, and make sure that they arrived."""

from mmdet.models.backbones.swin import swin_converter
from mmengine.logging import print_log
from torch import nn

from morcnn.errors import WeightsError
from morcnn.weights.reading import read_checkpoint


def load_pretrained(backbone: nn.Module, name: str) -> int:
    """Carry out the backbone's ``Pretrained`` init_cfg, if any; return the tensors it took.

    mmengine would only log the keys that do not fit, and train on from random weights.
    """
    cfg = getattr(backbone, "init_cfg", None)
    if not (isinstance(cfg, dict) and cfg.get("type") == "Pretrained"):
        return 0
    source = cfg["checkpoint"]
    state = read_checkpoint(source)["state_dict"]
    if getattr(backbone, "convert_weights", False):
        state = swin_converter(state)
    wanted = {k: v for k, v in backbone.state_dict().items() if v.is_floating_point()}
    prefixes = ["", "backbone.", f"{name}.", f"backbone.{name}."]
    if cfg.get("prefix"):
        prefixes = [cfg["prefix"].rstrip(".") + "."]
    matches = (
        {
            key: state[prefix + key]
            for key, value in wanted.items()
            if prefix + key in state and state[prefix + key].shape == value.shape
        }
        for prefix in prefixes
    )
    taken = max(matches, key=len)
    report = f"{name} took {len(taken)} of its {len(wanted)} tensors from {source}"
    if len(taken) < 0.9 * len(wanted):
        missing = next(key for key in wanted if key not in taken)
        raise WeightsError(
            f"Pretrained weights: {report}, and lacks {missing}. They are for another model; "
            "give this backbone's weights, or train with --from-scratch."
        )
    backbone.load_state_dict(taken, strict=False)
    backbone._is_init = True  # type: ignore[assignment]  # mmengine now leaves it alone
    print_log(f"Pretrained weights: {report}", logger="current")
    return len(taken)
