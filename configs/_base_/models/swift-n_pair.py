_base_ = "swift-n.py"

model = dict(
    backbone=dict(_delete_=True, type="TwoStreamBackbone", visible=_base_.model.backbone),
    fusion=dict(type="ConcatFusion", most_channels=128),
)
