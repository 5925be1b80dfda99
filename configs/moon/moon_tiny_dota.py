# A quick check of real data.
_base_ = [
    "../_base_/models/moon_tiny.py",
    "../_base_/datasets/dota.py",
    "../_base_/schedules/adamw_short.py",
    "../_base_/runtime.py",
]

custom_imports = dict(imports=["moon"])
proposals = dict(nms_pre=2000, max_per_img=1500)
model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[5])),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=512)), rpn_proposal=proposals, rcnn=dict(sampler=dict(num=256))
    ),
    test_cfg=dict(rpn=proposals),
)
train_cfg = dict(max_epochs=5)
val_dataloader = val_evaluator = val_cfg = None
