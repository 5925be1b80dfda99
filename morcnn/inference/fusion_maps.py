"""Draw SMFF's maps before and after alignment and after fusion, as in the paper's Figs. 13-15."""

from pathlib import Path
from typing import Any

from morcnn.data.images import unstacked
from morcnn.data.inputs.scene import Scene
from morcnn.errors import ConfigError
from morcnn.evaluation.figures import figure
from morcnn.inference.detector import Detector
from morcnn.models.necks.fusion import SMFF


def check_smff(detector: Detector) -> SMFF:
    network: Any = detector.network
    found = [module for module in network.model.modules() if isinstance(module, SMFF)]
    if not found:
        raise ConfigError("These weights have no SMFF to draw.")
    return found[0]


def draw_fusion_maps(detector: Detector, scene: Scene, path: Path, level: int = 0) -> None:
    """Of the scene's middle window. A map shows each feature's distance from the map's median."""
    fusion: Any = check_smff(detector).levels[level]
    windows = detector.plan(scene)
    window = windows.windows[len(windows.windows) // 2]
    pixels = scene.read(window, windows.size)
    maps = {}

    def watch(module: Any, name: str) -> Any:
        return module.register_forward_hook(
            lambda _, given, made: maps.update({name: (given[0], made)})
        )

    hooks = (
        watch(fusion.align_visible, "visible"),
        watch(fusion.align_infrared, "infrared"),
        watch(fusion, "fused"),
    )
    try:
        detector.detect_batch([(window, pixels)])
    finally:
        for hook in hooks:
            hook.remove()
    pictures = [part[..., ::-1] / 255 for part in unstacked(pixels.values)]
    stride, (width, height) = 4 << level, windows.size
    with figure(path, 13, 0.8 + 6.5 * height / width) as canvas:
        grid = canvas.subplot_mosaic(
            [
                [name, f"{name}, before alignment", f"{name}, after alignment", "fused"]
                for name in ("visible", "infrared")
            ]
        )
        heats = {"fused": maps["fused"][1]}
        for name in "visible", "infrared":
            heats |= {
                f"{name}, before alignment": maps[name][0],
                f"{name}, after alignment": maps[name][1],
            }
        for title, axes in grid.items():
            axes.imshow(pictures[title != "visible"])
            if title in heats:
                x = heats[title][0].float().cpu()
                heat = (x - x.flatten(1).median(1).values[:, None, None]).norm(dim=0)
                extent = -0.5, heat.shape[1] * stride - 0.5, heat.shape[0] * stride - 0.5, -0.5
                axes.imshow(
                    heat, cmap="inferno", alpha=0.65, extent=extent, interpolation="bilinear"
                )
            axes.set(title=title, xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
            axes.axis("off")
