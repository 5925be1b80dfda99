_base_ = [
    "../_base_/models/moon_r50.py",
    "../_base_/datasets/hrsc.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

custom_imports = dict(imports=["moon"])
# One class, so no subspaces.
model = dict(
    roi_head=dict(
        roi_learner=dict(num_classes=1),
        bbox_head=dict(num_classes=1, subspaces=None, loss_subspace=None, subspace_regression=None),
    )
)
train_cfg = dict(max_epochs=36)
_base_.param_scheduler[1].milestones = [24, 33]
