"""Any of timm's networks as a backbone."""

from collections.abc import Sequence
from typing import Any

from mmengine.logging import print_log
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from torch import Tensor

from morcnn.errors import ConfigError, WeightsError
from morcnn.ops.device import in_layout_of
from morcnn.weights.reading import local_copy


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """By default its last four stages, which for most networks have strides 4 to 32.

    Args:
        name: timm's, such as ``convnext_tiny.fb_in22k``.
        pretrained: start from the weights of that name, which ``init_weights`` downloads.
        init_cfg: a ``Pretrained`` one gives the file of those weights instead.
        **options: for timm's ``create_model``, such as ``drop_path_rate``.
    """

    def __init__(
        self,
        *,
        name: str,
        pretrained: bool = True,
        out_indices: Sequence[int] = (-4, -3, -2, -1),
        init_cfg: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        import timm  # it takes a second, which only its users should pay

        super().__init__()
        # A weight file's config must not make timm read other files, or the network.
        if ":" in name or not timm.is_model(name):
            raise ConfigError(f"timm has no model named '{name}'; see timm.list_pretrained().")
        if files := [
            key for key in options if key.startswith(("pretrained", "checkpoint", "cache"))
        ]:
            raise ConfigError(f"TimmBackbone takes no {files[0]}. Give a weight file as init_cfg.")
        if init_cfg and init_cfg.get("type") != "Pretrained":
            raise ConfigError("TimmBackbone takes only a Pretrained init_cfg.")
        self.name, self.pretrained = name, pretrained
        self.checkpoint = init_cfg["checkpoint"] if init_cfg else None
        self.options = {"features_only": True, "out_indices": tuple(out_indices), **options}
        self.network = timm.create_model(name, **self.options)
        stages: Any = self.network.feature_info
        self.out_channels, self.strides = tuple(stages.channels()), tuple(stages.reduction())

    def init_weights(self) -> None:
        import timm

        if self.is_init or not (self.pretrained or self.checkpoint):
            return
        source = {"file": str(local_copy(self.checkpoint))} if self.checkpoint else None
        try:
            trained = timm.create_model(
                self.name, pretrained=True, pretrained_cfg_overlay=source, **self.options
            )
        except (OSError, RuntimeError) as error:
            raise WeightsError(
                f"Could not load the weights of {self.name} ({str(error)[:300]}). Give their file "
                "as the backbone's init_cfg, or train without: --from-scratch"
            ) from error
        self.network.load_state_dict(trained.state_dict())
        self._is_init = True
        print_log(f"Pretrained weights: {self.checkpoint or self.name}", logger="current")

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        maps = self.network(image)
        if getattr(self.network, "output_fmt", None) == "NHWC":
            maps = [x.permute(0, 3, 1, 2) for x in maps]
        return tuple(in_layout_of(image, x) for x in maps)
