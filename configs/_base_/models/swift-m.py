_base_ = "swift-s.py"

width = 64
model = dict(
    backbone=dict(name="resnet18.tv_in1k"),
    neck=dict(out_channels=width),
    bbox_head=dict(in_channels=width),
)
