"""Additions to mmdet's heads, written on their own methods."""
