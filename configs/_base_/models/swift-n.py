# The smallest of the fast models: MobileNetV4, a feature pyramid and one stage.
width = 64

model = dict(
    type="TwoStreamSingleStageDetector",
    data_preprocessor=dict(type="TwoStreamDataPreprocessor"),
    backbone=dict(
        type="TimmBackbone", name="mobilenetv4_conv_small.e2400_r224_in1k", out_indices=(2, 3, 4)
    ),
    neck=dict(
        type="mmdet.FPN",
        out_channels=width,
        num_outs=3,
        norm_cfg=dict(type="BN"),
        act_cfg=dict(type="ReLU"),
    ),
    bbox_head=dict(type="SwiftHead", num_classes=1, in_channels=width),
    test_cfg=dict(
        nms_pre=3000, score_thr=0.01, nms=dict(iou_threshold=0.5), max_per_img=1000, vote_width=0.3
    ),
)
