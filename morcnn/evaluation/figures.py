"""Matplotlib figures that leave pyplot's global state alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from morcnn.system.files import replacing


@contextmanager
def figure(
    path: Path, width: float, height: float, fonts: Sequence[str] = ("DejaVu Sans",)
) -> Iterator[Figure]:
    """Draw on a figure, which is then saved. A ``$`` in a class name stays a ``$``."""
    with matplotlib.rc_context(
        {
            "font.family": list(fonts),
            "text.parse_math": False,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    ):
        canvas = Figure((width, height), dpi=110, layout="constrained")
        yield canvas
        with replacing(path) as temporary:
            canvas.savefig(temporary)
