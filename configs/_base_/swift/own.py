# Single images, in the folders `images` and `labels`.
_base_ = "own-pairs.py"

dataset = dict(type="CheckedDOTADataset", images="images", labels="labels")
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dataset)
