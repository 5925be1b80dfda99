# Oriented R-CNN's pyramid and heads, with MMRotate's settings. It lacks a backbone.
_base_ = "two_stage.py"

proposals = dict(
    nms_pre=2000, max_per_img=2000, nms=dict(type="nms", iou_threshold=0.8), min_bbox_size=0
)

model = dict(
    type="MORCNN",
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
    test_cfg=dict(rpn=dict(**proposals, least_objectness=0.03)),  # it only saves time
)
