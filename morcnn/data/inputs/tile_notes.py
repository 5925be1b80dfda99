"""What a tile's own header says of the image that it was cut from, as JSON.

``spread`` is that image's values (see ``levels``), so that all its tiles are scaled alike, and
``ground_resolution`` its metres per pixel. ``bands`` are those that the tile was given, if they were
chosen, and ``one_file`` says that the other stream's came from the same file.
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
            "bands": tuple(map(int, note.get("bands") or ())) or None,
            "one_file": bool(note.get("one_file")),
        }
    except (ValueError, TypeError, KeyError):
        return {}


def format_note(
    spread: tuple[float, ...] | None,
    ground_resolution: float | None,
    bands: tuple[int, ...] | None,
    one_file: bool,
) -> str | None:
    note = {"spread": spread, "ground_resolution": ground_resolution, "bands": bands}
    return json.dumps(note | {"one_file": one_file}) if any(note.values()) or one_file else None
