# Table II: two VMamba-S streams under plain Oriented R-CNN.
_base_ = "../morcnn_vmamba-s_3x_dronevehicle.py"

model = dict(
    fusion=dict(type="ConcatFusion"),
    neck=dict(type="mmdet.FPN"),
    roi_head=dict(stream_channels=None),
)
