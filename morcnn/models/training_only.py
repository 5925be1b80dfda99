"""Which of a model's tensors inference does without."""

from torch import nn


def training_only_prefixes(model: nn.Module) -> tuple[str, ...]:
    """A module lists such children in ``training_only``, whether or not it has built them."""
    return tuple(
        f"{name}.{child}.".lstrip(".")
        for name, module in model.named_modules()
        for child in getattr(module, "training_only", ())
    )
