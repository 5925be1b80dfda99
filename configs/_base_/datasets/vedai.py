_base_ = "dronevehicle.py"

dataset = dict(type="TwoStreamVEDAIDataset", data_root="data/VEDAI", fold=1)
train_dataloader = dict(dataset=dataset)
# VEDAI has no validation split. The test split is shown during training; nothing is chosen by it.
val_dataloader = dict(dataset=dict(**dataset, split="test"))
test_dataloader = dict(dataset=dataset)

_base_.train_dataloader.dataset.pipeline[2].scale = (512, 512)
_base_.val_dataloader.dataset.pipeline[1].scale = (512, 512)
_base_.test_dataloader.dataset.pipeline[1].scale = (512, 512)
