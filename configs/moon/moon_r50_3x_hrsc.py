_base_ = "moon_r50_1x_dota.py"

# One class, so no subspaces.
model = dict(
    roi_head=dict(
        roi_learner=dict(num_classes=1),
        bbox_head=dict(num_classes=1, subspaces=None, loss_subspace=None, subspace_regression=None),
    )
)

dataset = dict(type="CheckedHRSCDataset", data_root="data/HRSC2016")
train_dataloader = dict(dataset=dict(**dataset, split="trainval"))
# The test split is shown during training; nothing is chosen by it.
val_dataloader = dict(dataset=dict(**dataset, split="test"))
test_dataloader = dict(dataset=dict(**dataset, split="test"))
_base_.train_dataloader.dataset.pipeline[2].scale = (800, 512)
_base_.val_dataloader.dataset.pipeline[1].scale = (800, 512)
_base_.test_dataloader.dataset.pipeline[1].scale = (800, 512)

train_cfg = dict(max_epochs=36)
_base_.param_scheduler[1].milestones = [24, 33]
