# The small model on your own pairs: see docs/own-data.md.
_base_ = "morcnn_tiny_dronevehicle.py"

dataset = dict(type="TwoStreamDataset", data_root="data/own", classes=["object"], holdout=0.2)
train_dataloader = dict(dataset=dataset)
test_dataloader = dict(dataset=dataset)
