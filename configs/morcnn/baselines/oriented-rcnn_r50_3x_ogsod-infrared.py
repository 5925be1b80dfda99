# Table IV: the SAR images alone. The paper names no backbone; this is that of its Table I.
_base_ = [
    "../../_base_/models/oriented-rcnn_r50.py",
    "../../_base_/datasets/ogsod.py",
    "../../_base_/schedules/sgd_1x.py",
    "../../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=3)))
optim_wrapper = dict(optimizer=dict(lr=0.005))
train_cfg = dict(max_epochs=36)
_base_.param_scheduler[1].milestones = [27, 33]
