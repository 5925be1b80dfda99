# The tiny model on the demo's generated scenes.
_base_ = [
    "../_base_/models/morcnn_tiny.py",
    "../_base_/datasets/generated-pairs.py",
    "../_base_/schedules/adamw_short.py",
    "../_base_/runtime.py",
]

proposals = dict(nms_pre=200, max_per_img=150)
model = dict(
    train_cfg=dict(rpn_proposal=proposals, rcnn=dict(sampler=dict(num=64))),
    test_cfg=dict(rpn=proposals),
)
train_dataloader = test_dataloader = dict(batch_size=4)
val_dataloader = val_evaluator = val_cfg = None
optim_wrapper = dict(optimizer=dict(lr=3e-3))
auto_scale_lr = dict(base_batch_size=4)
