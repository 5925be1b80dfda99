# Table IV: Oriented R-CNN on both images. The paper does not say how they are fused.
_base_ = "oriented-rcnn_r50_3x_ogsod-infrared.py"

model = dict(
    data_preprocessor=dict(modality=None),
    backbone=dict(_delete_=True, type="TwoStreamBackbone", visible=_base_.model.backbone),
    fusion=dict(type="ConcatFusion"),
)
