"""Where built ops and parsed labels are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    """``$MORCNN_CACHE``, or the user's cache folder. Everything in it can be made again."""
    return Path(os.environ.get("MORCNN_CACHE") or user_cache_path("morcnn")).absolute()
