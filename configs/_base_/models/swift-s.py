_base_ = "swift-n.py"

width = 128
model = dict(neck=dict(out_channels=width), bbox_head=dict(in_channels=width))
