"""What a tile's own header says of the image that it was cut from, as JSON.

``spread`` is that image's values (see ``levels``), so that all its tiles are scaled alike, and
``ground_resolution`` its metres per pixel.
"""

import json
from typing import Any

NOTE_KEY = "morcnn_tile"


def parse_note(text: str | None) -> dict[str, Any]:
    """Whatever is not a note of ours is none."""
    if not text:
        return {}
    try:
        note = json.loads(text)
        spread, resolution = note["spread"], note["ground_resolution"]
        low, median, high = map(float, spread or (0, 0, 0))
        return {
            "spread": spread and (low, median, high),
            "ground_resolution": resolution and float(resolution),
        }
    except (ValueError, TypeError, KeyError):
        return {}


def format_note(spread: tuple[float, ...] | None, ground_resolution: float | None) -> str | None:
    if spread is None and ground_resolution is None:
        return None
    return json.dumps({"spread": spread, "ground_resolution": ground_resolution})
