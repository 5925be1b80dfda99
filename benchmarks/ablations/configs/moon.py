# The paper's recipe in small: its modules on a thin ResNet-18, flips and a stepped rate, for 800 steps.
_base_ = "../../../configs/moon/moon_tiny_demo.py"

# From `morcnn subspaces`, on the training scenes.
subspaces = [
    ["ship", "bridge", "basketball-court", "helicopter"],
    ["swimming-pool"],
    ["large-vehicle", "tennis-court"],
    ["small-vehicle"],
]
proposals = dict(nms_pre=100, max_per_img=60)
model = dict(
    backbone=dict(_delete_=True, type="mmdet.ResNet", depth=18, base_channels=16, norm_eval=False),
    roi_head=dict(bbox_head=dict(subspaces=subspaces)),
    train_cfg=dict(rpn_proposal=proposals, rcnn=dict(sampler=dict(num=32))),
    test_cfg=dict(rpn=proposals),
)
train_dataloader = dict(
    dataset=dict(
        images="visible",
        labels="visible-labels",
        classes=[
            *("small-vehicle", "large-vehicle", "tennis-court", "ship"),
            *("swimming-pool", "bridge", "basketball-court", "helicopter"),
        ],
    )
)
test_dataloader = test_evaluator = test_cfg = None
train_cfg = dict(max_epochs=4)
default_hooks = dict(checkpoint=dict(interval=-1))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=30),
    dict(type="MultiStepLR", milestones=[533, 733], by_epoch=False),
]
