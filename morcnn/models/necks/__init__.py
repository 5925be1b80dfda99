"""Fusion of the two streams, and the feature pyramid."""
