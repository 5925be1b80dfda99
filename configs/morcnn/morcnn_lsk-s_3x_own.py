# A base for your own pairs: see docs/own-data.md.
_base_ = [
    "../_base_/models/morcnn_lsk-s.py",
    "../_base_/datasets/own.py",
    "../_base_/schedules/adamw_3x.py",
    "../_base_/runtime.py",
]
