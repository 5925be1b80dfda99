"""Divide classes into subspaces (Eq. 3-5)."""
