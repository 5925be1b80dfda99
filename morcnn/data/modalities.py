"""The two sensors' names. A pair is one image of six channels, visible first.

SAR rides in the infrared slot.
"""

MODALITIES = ("visible", "infrared")
CHANNELS = 3
"""Channels per modality. A one-channel image is repeated."""
SHARED = "shared"
"""The name of a label set that serves every modality."""
