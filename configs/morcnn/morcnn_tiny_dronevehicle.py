# A quick check of real data.
_base_ = [
    "../_base_/models/morcnn_tiny.py",
    "../_base_/datasets/dronevehicle.py",
    "../_base_/schedules/adamw_short.py",
    "../_base_/runtime.py",
]

test_dataloader = dict(batch_size=4)
val_dataloader = val_evaluator = val_cfg = None
