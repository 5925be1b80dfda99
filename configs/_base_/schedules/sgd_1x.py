_base_ = "adamw_3x.py"

train_cfg = dict(max_epochs=12)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.0025, momentum=0.9, weight_decay=1e-4))
_base_.param_scheduler[1].milestones = [8, 11]
