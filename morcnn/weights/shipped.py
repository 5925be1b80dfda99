"""Trained weights that come with the package. Their names serve wherever a weight file does."""

from pathlib import Path

FOLDER = Path(__file__).with_name("trained")


def shipped_weights() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.safetensors"))}
