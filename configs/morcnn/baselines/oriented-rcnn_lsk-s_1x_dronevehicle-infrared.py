# Table I: LSKNet-S on the infrared images alone.
_base_ = "../morcnn_lsk-s_1x_dronevehicle.py"

model = dict(
    data_preprocessor=dict(modality="infrared"),
    backbone=dict(type="LSKBackbone"),
    fusion=None,
    neck=dict(type="mmdet.FPN"),
    roi_head=dict(stream_channels=None),
)
