"""Provide mmcv's compiled ops, ``mmcv._ext``, where pip installed mmcv without them."""
