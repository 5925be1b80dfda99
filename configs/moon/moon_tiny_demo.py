# The tiny model on the demo's generated scenes.
_base_ = [
    "../_base_/models/moon_tiny.py",
    "../_base_/datasets/generated-tiles.py",
    "../_base_/schedules/adamw_short.py",
    "../_base_/runtime.py",
]

custom_imports = dict(imports=["moon"])
classes = _base_.dataset.classes
subspaces = [
    ["small-vehicle", "large-vehicle"],
    ["ship", "bridge"],
    ["tennis-court", "swimming-pool"],
]
proposals = dict(nms_pre=300, max_per_img=150)

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[6])),
    roi_head=dict(
        roi_learner=dict(num_classes=len(classes)),
        bbox_head=dict(num_classes=len(classes), classes=classes, subspaces=subspaces),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=128)), rpn_proposal=proposals, rcnn=dict(sampler=dict(num=64))
    ),
    test_cfg=dict(rpn=proposals),
)
train_cfg = dict(max_epochs=5)
train_dataloader = test_dataloader = dict(batch_size=4)
val_dataloader = val_evaluator = val_cfg = None
optim_wrapper = dict(optimizer=dict(lr=3e-3))
auto_scale_lr = dict(base_batch_size=4)
