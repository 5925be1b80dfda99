# Oriented R-CNN on the infrared half of a pair.
_base_ = "morcnn_lsk-s.py"

model = dict(
    data_preprocessor=dict(modality="infrared"),
    backbone=dict(type="LSKBackbone"),
    fusion=None,
    neck=dict(type="mmdet.FPN"),
    roi_head=dict(stream_channels=None),
)
