_base_ = ["../datasets/own.py", "recipe.py"]

train_dataloader = _base_.mosaic_loader
_base_.train_dataloader.dataset.pipeline[3].update(prob=0.5, direction="horizontal")
del _base_.train_dataloader.dataset.pipeline[4]  # no rotation: the images may have an up
val_dataloader = test_dataloader = dict(batch_size=8)
val_evaluator = test_evaluator = _base_.strict_scores
