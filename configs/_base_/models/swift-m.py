_base_ = "swift-s.py"

model = dict(backbone=dict(name="resnet18.tv_in1k"))
