# MO R-CNN on ImageNet ResNet-18 streams without their last stage, for 600 steps on crops.
_base_ = "morcnn.py"

strides = [4, 8, 16]
stream = dict(
    type="mmdet.ResNet",
    depth=18,
    num_stages=3,
    strides=(1, 2, 2),
    dilations=(1, 1, 1),
    out_indices=(0, 1, 2),
    frozen_stages=1,
    init_cfg=dict(
        type="Pretrained",
        checkpoint="https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors",
    ),
)
model = dict(
    backbone=dict(_delete_=True, type="TwoStreamBackbone", visible=stream),
    fusion=dict(reduction=16),
    neck=dict(num_outs=3, norm_cfg=dict(type="BN")),
    rpn_head=dict(anchor_generator=dict(scales=[4], strides=strides)),
    roi_head=dict(bbox_roi_extractor=dict(featmap_strides=strides)),
    train_cfg=dict(rcnn=dict(sampler=dict(num=16))),
    test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=500)),
)
train_dataloader = dict(batch_size=6, dataset=dict(classes=["vehicle"], label_set="infrared"))
optim_wrapper = dict(
    optimizer=dict(lr=2e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1)))
)
