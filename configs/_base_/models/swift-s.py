# It also detects at stride 4, which gives small objects tighter boxes.
_base_ = "swift-n.py"

width = 48
model = dict(
    backbone=dict(out_indices=(1, 2, 3, 4)),
    neck=dict(out_channels=width, num_outs=4),
    bbox_head=dict(in_channels=width, strides=(4, 8, 16, 32)),
)
