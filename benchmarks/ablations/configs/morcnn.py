# The paper's recipe in small: its modules, augmentation, CMLF and stepped rate, for 600 steps.
_base_ = "../../../configs/morcnn/morcnn_tiny_demo.py"

proposals = dict(nms_pre=100, max_per_img=60)
model = dict(
    train_cfg=dict(rpn_proposal=proposals, rcnn=dict(sampler=dict(num=32))),
    test_cfg=dict(rpn=proposals),
)
train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type="TwoStreamDataset",
        data_root="",
        classes=["car", "truck", "bus", "van", "freight-car"],
        labels=dict(visible="visible-labels", infrared="infrared-labels"),
        label_set="cmlf",
        pipeline=_base_.train_dataloader.dataset.pipeline,
    )
)
test_dataloader = test_evaluator = test_cfg = None
train_cfg = dict(max_epochs=3)
default_hooks = dict(checkpoint=dict(interval=-1))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=30),
    dict(type="MultiStepLR", milestones=[450, 550], by_epoch=False),
]
