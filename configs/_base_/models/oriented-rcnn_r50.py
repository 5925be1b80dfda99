# Oriented R-CNN on the infrared half of a pair.
_base_ = "oriented-rcnn.py"

model = dict(
    data_preprocessor=dict(modality="infrared"),
    backbone=dict(
        type="mmdet.ResNet",
        depth=50,
        frozen_stages=1,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet50"),
    ),
)
