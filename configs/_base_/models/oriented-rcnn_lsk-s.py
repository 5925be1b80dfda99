# Oriented R-CNN on the infrared half of a pair.
_base_ = "oriented-rcnn.py"

pretrained = (
    "https://download.openmmlab.com/mmrotate/v1.0/lsknet/backbones/lsk_s_backbone-e9d2e551.pth"
)

model = dict(
    data_preprocessor=dict(modality="infrared"),
    backbone=dict(type="LSKBackbone", init_cfg=dict(type="Pretrained", checkpoint=pretrained)),
)
