"""Keep training images and scored images apart."""

import base64
import hashlib
import math
import os
import re
from collections.abc import Collection, Sequence

from morcnn.data.tiles import Tile

FINGERPRINT_LENGTH = 8
_COPY = re.compile(
    r"((_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]+|[_-]aug(mented)?[_-]?\d*)+$", re.IGNORECASE
)
"""How Roboflow and augmentation scripts name their copies of one photograph."""
_PIECES, _PIECE_BYTES = 8, 2048


def origin(name: str) -> str:
    """The name of the image that a tile or an augmented copy comes from."""
    return _COPY.sub("", tile.image if (tile := Tile.named(name)) else name)


def held_out(names: Collection[str], share: float) -> set[str]:
    """That share of the names, chosen by a hash of their origins."""
    origins = sorted(
        set(map(origin, names)), key=lambda name: hashlib.sha256(os.fsencode(name)).digest()
    )
    held = set(origins[: math.ceil(share * len(origins))])
    return {name for name in names if origin(name) in held}


def fingerprint(paths: Sequence[str]) -> str:
    """Tells a sample's images from others, whatever their names, by pieces from all through them."""
    digest = hashlib.blake2b(digest_size=FINGERPRINT_LENGTH * 3 // 4)
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            starts = range(0, size, max(_PIECE_BYTES, size // _PIECES))
            pieces = b"".join(os.pread(file.fileno(), _PIECE_BYTES, start) for start in starts)
            # Mostly flat, uncompressed images could differ between the pieces alone.
            telling = len(set(pieces[_PIECE_BYTES::16])) > 32
            digest.update(b"%d" % size + (pieces if telling else file.readall()))
    return base64.b64encode(digest.digest()).decode()


def block_share[Item](items: list[Item], split: str, *, block: int, every: int) -> list[Item]:
    """For a release with no validation split: ``val`` is one block of items in ``every``, ``train``
    the rest, and any other split all. Neighbours often show one scene, so they stay together."""
    if split not in ("train", "val"):
        return items
    held = split == "val"
    return [x for i, x in enumerate(items) if (i // block % every == (every - 1) // 2) == held]
