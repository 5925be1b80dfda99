# Table I: LSKNet-S on the infrared images alone.
_base_ = [
    "../../_base_/models/oriented-rcnn_lsk-s.py",
    "../../_base_/datasets/dronevehicle.py",
    "../../_base_/schedules/adamw_1x.py",
    "../../_base_/runtime.py",
]
