_base_ = ["../datasets/hituav.py", "recipe.py"]

train_dataloader = _base_.mosaic_loader
train_dataloader.update(drop_last=True, collate_fn=dict(size=320))
val_dataloader = test_dataloader = dict(batch_size=8)
val_evaluator = test_evaluator = _base_.strict_scores
