# Every module of MOON, small enough to train on two CPU cores, with no pretrained weights.
_base_ = "moon_r50.py"

width = 32
box_head = dict(in_channels=width, fc_out_channels=128, roi_feat_size=5)

model = dict(
    backbone=dict(
        _delete_=True,
        type="LSKBackbone",
        widths=[16, 32, 48, 64],
        depths=[1, 1, 1, 1],
        mlp_ratios=[2, 2, 2, 2],
        dropout=0.0,
        drop_path=0.0,
    ),
    neck=dict(out_channels=width),
    branches=dict(channels=width, width=16),
    rpn_head=dict(in_channels=width, feat_channels=width),
    roi_head=dict(
        bbox_roi_extractor=dict(
            out_channels=width, roi_layer=dict(output_size=5, sampling_ratio=1)
        ),
        pooling=dict(in_channels=width, output_size=5),
        roi_learner=box_head,
        bbox_head=box_head,
    ),
    train_cfg=dict(rpn=dict(allowed_border=-1), rcnn=dict(sampler=dict(pos_fraction=0.5))),
)
