_base_ = "two_stage.py"

widths = [64, 128, 320, 512]
pretrained = (
    "https://download.openmmlab.com/mmrotate/v1.0/lsknet/backbones/lsk_s_backbone-e9d2e551.pth"
)
proposals = dict(
    nms_pre=2000, max_per_img=2000, nms=dict(type="nms", iou_threshold=0.8), min_bbox_size=0
)

model = dict(
    type="MORCNN",
    backbone=dict(
        type="HDSLSK", widths=widths, init_cfg=dict(type="Pretrained", checkpoint=pretrained)
    ),
    fusion=dict(type="SMFF", in_channels=widths),
    neck=dict(type="RFAFPN", in_channels=widths, out_channels=256, num_outs=5),
    # From here on the settings are Oriented R-CNN's, but for SMS's three.
    rpn_head=dict(
        type="OrientedRPNHead",
        bbox_coder=dict(
            type="MidpointOffsetCoder",
            angle_version="le90",
            target_stds=[1.0, 1.0, 1.0, 1.0, 0.5, 0.5],
        ),
    ),
    roi_head=dict(
        type="SMSRoIHead",
        stream_channels=widths,
        visible_weight=0.0625,
        infrared_weight=0.0625,
        bbox_head=dict(
            type="mmdet.Shared2FCBBoxHead",
            num_classes=5,
            predict_box_type="rbox",
            in_channels=256,
            fc_out_channels=1024,
            roi_feat_size=7,
            reg_class_agnostic=True,
            reg_predictor_cfg=dict(type="mmdet.Linear"),
            cls_predictor_cfg=dict(type="mmdet.Linear"),
            bbox_coder=dict(
                type="DeltaXYWHTRBBoxCoder",
                angle_version="le90",
                edge_swap=True,
                proj_xy=True,
                target_stds=[0.1, 0.1, 0.2, 0.2, 0.1],
            ),
            loss_cls=dict(type="mmdet.CrossEntropyLoss"),
            loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=1.0),
        ),
    ),
    train_cfg=dict(rpn_proposal=proposals),
    test_cfg=dict(rpn=proposals),
)
