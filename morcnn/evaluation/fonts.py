"""Class names in any script: in an installed font that has their letters, or else by number."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from PIL import ImageFont

_USUAL = "DejaVu Sans"
"""Matplotlib brings it. It has Latin, Greek and Cyrillic."""
_SIZE = 12


class Legible(NamedTuple):
    names: list[str]
    families: list[str]
    """For Matplotlib, which takes each letter from the first font that has it."""


def _has_letters(entry: Any, text: str) -> bool:
    from matplotlib import font_manager

    with suppress(OSError, RuntimeError):
        font = font_manager.get_font(entry.fname)
        placeholders = "Last Resort" in entry.name
        return not placeholders and all(font.get_char_index(ord(letter)) for letter in text)
    return False


@functools.cache
def _fonts(search: bool) -> list[Any]:
    """The usual one first. Matplotlib's list lacks those installed since its first use, so ``search``."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    known = {entry.fname for entry in fontManager.ttflist}
    for path in sorted(set(findSystemFonts()) - known) if search else ():
        with suppress(OSError, RuntimeError, NotImplementedError):
            fontManager.addfont(path)
    upright = [own for own in fontManager.ttflist if own.style == "normal"]
    return sorted(upright, key=lambda own: (own.name != _USUAL, own.weight != 400, own.name))


@functools.cache
def _font_with(text: str) -> Any:
    """Matplotlib's entry for such a font, if there is one."""
    fonts = (entry for search in (False, True) for entry in _fonts(search))
    return next((entry for entry in fonts if _has_letters(entry, text)), None)


def _numbered(label: int) -> str:
    return f"class {label}"


def legible(names: Sequence[str]) -> Legible:
    fonts = [_font_with(name) for name in names]
    shown = [name if fonts[label] else _numbered(label) for label, name in enumerate(names)]
    return Legible(shown, list(dict.fromkeys([_USUAL, *(font.name for font in fonts if font)])))


@functools.cache
def picture_font(name: str, label: int) -> tuple[str, Any]:
    """The text to draw for a class, and Pillow's font for it."""
    if not name.isascii() and (entry := _font_with(name)):
        return name, ImageFont.truetype(entry.fname, _SIZE)
    return name if name.isascii() else _numbered(label), ImageFont.load_default(_SIZE)
