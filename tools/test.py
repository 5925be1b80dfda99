"""``morcnn test``, under the name that MMRotate users know. See ``--help``."""

import runpy
import sys

if __name__ == "__main__":
    sys.argv[:1] = ["morcnn", "test"]
    runpy.run_module("morcnn", run_name="__main__")
