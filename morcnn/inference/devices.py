"""A device by the name that a user gives."""

import torch

from morcnn.errors import ConfigError


def find_device(name: str | int | torch.device | None) -> torch.device:
    """By default the GPU, if there is one. A bare number is that GPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    text = str(name).strip().casefold()
    try:
        device = torch.device(f"cuda:{text}" if text.isdecimal() else text)
        if device.type != "cuda":
            torch.zeros(1, device=device).item()
    except Exception:  # each back end fails in its own way
        raise ConfigError(
            f"The device is '{name}'; it can be cpu, cuda, or one GPU's number, such as 0."
        ) from None
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        found = f"only {count}, numbered from 0" if count else "no GPU"
        raise ConfigError(f"The device is {name}, but torch finds {found}.")
    return device
