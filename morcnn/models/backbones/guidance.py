"""Add a map to each stage of a backbone that knows nothing of it."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.models.backbones.widths import probe


def _laid_out_as(output: Any, x: Tensor) -> Tensor | None:
    """The (B, C, H, W) map ``x`` in the shape of ``output``, which may have channels last or be tokens."""
    channels_last = x.permute(0, 2, 3, 1)
    forms = x, channels_last, channels_last.flatten(1, 2)
    return next((form for form in forms if form.shape == getattr(output, "shape", None)), None)


def first_blocks(backbone: nn.Module) -> list[str]:
    """For each of a backbone's maps, the name of the first block whose output has that shape.

    A block is a module with layers of its own, in a list of such. Failing that, any layer will do.
    """
    outputs: list[tuple[str, Any]] = []
    with contextlib.ExitStack() as hooks:
        for name, module in backbone.named_modules():
            record = functools.partial(lambda name, _, __, y: outputs.append((name, y)), name)
            hooks.enter_context(module.register_forward_hook(record))
        maps = probe(backbone)
    calls = Counter(name for name, _ in outputs)

    def is_block(name: str) -> bool:
        return name.rpartition(".")[2].isdigit() and any(backbone.get_submodule(name).children())

    names = []
    for x in maps:
        fitting = [n for n, y in outputs if calls[n] == 1 and _laid_out_as(y, x) is not None]
        if not fitting:
            raise ConfigError(f"EFG finds no layer of {type(backbone).__name__} to guide.")
        names.append(next(filter(is_block, fitting), fitting[0]))
    return names


def _add(guide: Tensor, block: nn.Module, _: Any, output: Tensor) -> Tensor:
    if (fitted := _laid_out_as(output, guide)) is None:
        raise ConfigError(
            f"EFG's map of {tuple(guide.shape)} does not fit the output of {type(block).__name__}. "
            "Pad the images to a multiple of 32."
        )
    return output + fitted


@contextlib.contextmanager
def guiding(backbone: nn.Module, blocks: Sequence[str], maps: Sequence[Tensor]) -> Iterator[None]:
    """Meanwhile, each of the named blocks' outputs has its map added."""
    with contextlib.ExitStack() as hooks:
        for name, guide in zip(blocks, maps, strict=True):
            hook = functools.partial(_add, guide)
            hooks.enter_context(backbone.get_submodule(name).register_forward_hook(hook))
        yield
