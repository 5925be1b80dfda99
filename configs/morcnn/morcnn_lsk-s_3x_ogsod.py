_base_ = [
    "../_base_/models/morcnn_lsk-s.py",
    "../_base_/datasets/ogsod.py",
    "../_base_/schedules/adamw_3x.py",
    "../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=3)))
