# A slim Oriented R-CNN on ImageNet ResNet-18, for one image.
_base_ = "oriented-rcnn_r50.py"

width = 64
pretrained = "https://huggingface.co/timm/resnet18.tv_in1k/resolve/main/model.safetensors"
proposals = dict(nms_pre=1000, max_per_img=300)

model = dict(
    data_preprocessor=dict(modality=None),
    backbone=dict(depth=18, init_cfg=dict(checkpoint=pretrained)),
    neck=dict(out_channels=width),
    rpn_head=dict(in_channels=width, feat_channels=width, anchor_generator=dict(scales=[5])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=width),
        bbox_head=dict(in_channels=width, fc_out_channels=256),
    ),
    train_cfg=dict(
        rpn=dict(allowed_border=-1),
        rpn_proposal=proposals,
        rcnn=dict(sampler=dict(num=128, pos_fraction=0.5)),
    ),
    test_cfg=dict(rpn=proposals),
)
