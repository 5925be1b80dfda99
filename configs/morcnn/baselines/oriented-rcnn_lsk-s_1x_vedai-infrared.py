# Table III: the infrared images alone.
_base_ = [
    "../../_base_/models/oriented-rcnn_lsk-s.py",
    "../../_base_/datasets/vedai.py",
    "../../_base_/schedules/adamw_1x.py",
    "../../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=9)))
load_from = "work_dirs/oriented-rcnn_lsk-s_1x_dronevehicle-infrared/epoch_12.pth"
