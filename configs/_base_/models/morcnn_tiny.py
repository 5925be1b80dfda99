# Every module of MO R-CNN, small enough to train on two CPU cores, with no pretrained weights.
_base_ = "morcnn_lsk-s.py"

width = 32
proposals = dict(nms_pre=1000, max_per_img=500)

model = dict(
    backbone=dict(
        widths=[16, 32, 48, 64],
        depths=[1, 1, 1, 1],
        mlp_ratios=[2, 2, 2, 2],
        dropout=0.0,
        drop_path=0.0,
        efg=dict(widths=[4, 8, 16, 16]),
        init_cfg=None,
    ),
    fusion=dict(reduction=4),
    neck=dict(out_channels=width),
    rpn_head=dict(in_channels=width, feat_channels=width, anchor_generator=dict(scales=[6])),
    roi_head=dict(
        bbox_roi_extractor=dict(
            out_channels=width, roi_layer=dict(output_size=5, sampling_ratio=1)
        ),
        bbox_head=dict(in_channels=width, fc_out_channels=128, roi_feat_size=5),
    ),
    train_cfg=dict(
        rpn=dict(allowed_border=-1, sampler=dict(num=128)),
        rpn_proposal=proposals,
        rcnn=dict(sampler=dict(num=128, pos_fraction=0.5)),
    ),
    test_cfg=dict(rpn=proposals),
)
