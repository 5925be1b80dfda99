# RoI Transformer as MMRotate has it. Its two stages are lists there, and named here, so that
# a child config can change one setting of one stage.
proposals = dict(
    nms_pre=2000, max_per_img=2000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
)
extractor = dict(out_channels=256, featmap_strides=[4, 8, 16, 32])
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
assigner = dict(
    type="mmdet.MaxIoUAssigner",
    pos_iou_thr=0.5,
    neg_iou_thr=0.5,
    min_pos_iou=0.5,
    match_low_quality=False,
    iou_calculator=dict(type="RBboxOverlaps2D"),
)

model = dict(
    type="MOON",
    precision="auto",
    data_preprocessor=dict(type="TwoStreamDataPreprocessor"),
    backbone=dict(
        type="mmdet.ResNet",
        depth=50,
        frozen_stages=1,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet50"),
    ),
    neck=dict(type="mmdet.FPN", in_channels=[256, 512, 1024, 2048], out_channels=256, num_outs=5),
    rpn_head=dict(
        type="mmdet.RPNHead",
        in_channels=256,
        feat_channels=256,
        anchor_generator=dict(
            type="mmdet.AnchorGenerator",
            scales=[8],
            ratios=[0.5, 1.0, 2.0],
            strides=[4, 8, 16, 32, 64],
            use_box_type=True,
        ),
        bbox_coder=dict(type="DeltaXYWHHBBoxCoder", use_box_type=True),
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="mmdet.SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        type="MOONRoIHead",
        bbox_roi_extractor=dict(
            type="RotatedSingleRoIExtractor",
            roi_layer=dict(type="RoIAlignRotated", output_size=7, sampling_ratio=2, clockwise=True),
            **extractor,
        ),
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
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="mmdet.MaxIoUAssigner",
                pos_iou_thr=0.7,
                neg_iou_thr=0.3,
                min_pos_iou=0.3,
                match_low_quality=True,
                iou_calculator=dict(type="RBbox2HBboxOverlaps2D"),
            ),
            sampler=dict(
                type="mmdet.RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=0,
            pos_weight=-1,
        ),
        rpn_proposal=proposals,
        # For both stages. The first matches by upright hulls and the second by rotated IoU.
        rcnn=dict(
            assigner=assigner,
            sampler=dict(
                type="mmdet.RandomSampler", num=512, pos_fraction=0.25, add_gt_as_proposals=True
            ),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=proposals,
        rcnn=dict(
            score_thr=0.05, nms=dict(type="nms_rotated", iou_threshold=0.1), max_per_img=2000
        ),
    ),
)
