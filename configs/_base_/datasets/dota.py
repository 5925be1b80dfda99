# Tiles, from: morcnn split data/DOTA data/DOTA-tiles
_base_ = "dronevehicle.py"

dataset = dict(type="CheckedDOTADataset", data_root="data/DOTA-tiles")
train_dataloader = dict(dataset=dict(**dataset, filter_cfg=dict(filter_empty_gt=True)))
val_dataloader = dict(dataset=dataset)
# The test split's labels are secret: morcnn test ... --split test --submission FILE.zip
test_dataloader = dict(dataset=dict(**dataset, split="val"))

_base_.train_dataloader.dataset.pipeline[2].scale = (1024, 1024)
_base_.train_dataloader.dataset.pipeline[4].prob = 0  # no rotation
_base_.val_dataloader.dataset.pipeline[1].scale = (1024, 1024)
_base_.test_dataloader.dataset.pipeline[1].scale = (1024, 1024)
