"""Data sets, read from their folders as released and checked before training starts."""
