# The small model on your own pairs: see docs/own-data.md.
_base_ = "morcnn_tiny_dronevehicle.py"

dataset = dict(type="TwoStreamDataset", data_root="data/own", classes=["object"], holdout=0.2)
train_dataloader = dict(dataset=dataset)
_base_.test_dataloader.dataset.update(dataset)

val_dataloader = dict(_base_.test_dataloader, _delete_=True)
val_dataloader["dataset"] = dict(val_dataloader["dataset"], split="val")
val_evaluator = dict(_delete_=True, **_base_.test_evaluator)
val_cfg = dict(_delete_=True, type="ValLoop")
