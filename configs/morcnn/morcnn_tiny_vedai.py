# A quick check of real data.
_base_ = [
    "../_base_/models/morcnn_tiny.py",
    "../_base_/datasets/vedai.py",
    "../_base_/schedules/adamw_short.py",
    "../_base_/runtime.py",
]

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[4])), roi_head=dict(bbox_head=dict(num_classes=9))
)
test_dataloader = dict(batch_size=4)
val_dataloader = val_evaluator = val_cfg = None
