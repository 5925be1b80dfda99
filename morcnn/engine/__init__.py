"""Configs, training and testing, and stored files: what mmengine's Runner lacks."""
