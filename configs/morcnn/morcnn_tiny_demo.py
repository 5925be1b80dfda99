# Every module of MO R-CNN, small enough to learn the demo's generated scenes on two CPU cores.
_base_ = "morcnn_lsk-s_3x_dronevehicle.py"


widths = [16, 32, 48, 64]
width = 32
proposals = dict(nms_pre=200, max_per_img=150)

model = dict(
    backbone=dict(
        widths=widths,
        depths=[1, 1, 1, 1],
        mlp_ratios=[2, 2, 2, 2],
        dropout=0.0,
        drop_path=0.0,
        efg=dict(widths=[4, 8, 16, 16]),
        init_cfg=None,
    ),
    fusion=dict(in_channels=widths, reduction=4),
    neck=dict(in_channels=widths, out_channels=width),
    rpn_head=dict(in_channels=width, feat_channels=width, anchor_generator=dict(scales=[6])),
    roi_head=dict(
        stream_channels=widths,
        bbox_roi_extractor=dict(
            out_channels=width, roi_layer=dict(output_size=5, sampling_ratio=1)
        ),
        bbox_head=dict(in_channels=width, fc_out_channels=128, roi_feat_size=5),
    ),
    train_cfg=dict(
        rpn=dict(allowed_border=-1, sampler=dict(num=128)),
        rpn_proposal=proposals,
        rcnn=dict(sampler=dict(num=64, pos_fraction=0.5)),
    ),
    test_cfg=dict(rpn=proposals),
)

train_dataloader = dict(batch_size=4, dataset=dict(label_set="cmlf"))
test_dataloader = dict(batch_size=4, dataset=dict(label_set="cmlf"))
val_dataloader = val_evaluator = val_cfg = None
_base_.train_dataloader.dataset.pipeline[2].scale = (160, 128)
_base_.test_dataloader.dataset.pipeline[1].scale = (160, 128)

train_cfg = dict(max_epochs=3)
optim_wrapper = dict(optimizer=dict(lr=3e-3), clip_grad=dict(max_norm=10))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.02, convert_to_iter_based=True),
]
auto_scale_lr = dict(base_batch_size=4)
