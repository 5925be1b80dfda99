"""Backbones. A two-stream backbone returns a (visible, infrared) pair of maps per level."""
