# RoI Transformer as MMRotate has it. Its two stages are lists there, and named here, so that
# a child config can change one setting of one stage.
_base_ = "two_stage.py"

proposals = dict(
    nms_pre=2000, max_per_img=2000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
)
box_head = dict(
    num_classes=15,
    predict_box_type="rbox",
    in_channels=256,
    fc_out_channels=1024,
    roi_feat_size=7,
    reg_predictor_cfg=dict(type="mmdet.Linear"),
    cls_predictor_cfg=dict(type="mmdet.Linear"),
    loss_cls=dict(type="mmdet.CrossEntropyLoss"),
    loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=1.0),
)

model = dict(
    type="MOON",
    backbone=dict(
        type="mmdet.ResNet",
        depth=50,
        frozen_stages=1,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet50"),
    ),
    rpn_head=dict(
        type="mmdet.RPNHead", bbox_coder=dict(type="DeltaXYWHHBBoxCoder", use_box_type=True)
    ),
    roi_head=dict(
        type="MOONRoIHead",
        roi_learner=dict(
            type="mmdet.Shared2FCBBoxHead",
            reg_class_agnostic=True,
            bbox_coder=dict(
                type="DeltaXYWHTHBBoxCoder",
                angle_version="le90",
                norm_factor=2,
                edge_swap=True,
                target_stds=[0.1, 0.1, 0.2, 0.2, 0.1],
            ),
            **box_head,
        ),
        bbox_head=dict(
            type="SubspaceBBoxHead",
            reg_class_agnostic=False,
            bbox_coder=dict(
                type="DeltaXYWHTRBBoxCoder",
                angle_version="le90",
                edge_swap=True,
                proj_xy=True,
                target_stds=[0.05, 0.05, 0.1, 0.1, 0.05],
            ),
            **box_head,
        ),
    ),
    # Both stages train alike, but the first matches by enclosing boxes.
    train_cfg=dict(rpn_proposal=proposals),
    test_cfg=dict(rpn=proposals),
)
