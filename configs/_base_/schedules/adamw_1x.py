_base_ = "adamw_3x.py"

train_cfg = dict(max_epochs=12)
_base_.param_scheduler[1].milestones = [8, 11]
