# The tiny model on your own pairs: see docs/own-data.md.
_base_ = [
    "../_base_/models/morcnn_tiny.py",
    "../_base_/datasets/own.py",
    "../_base_/schedules/adamw_short.py",
    "../_base_/runtime.py",
]

val_dataloader = test_dataloader = dict(batch_size=4)
