# Tiles, from: morcnn split data/DOTA data/DOTA-tiles-ms --scales 0.5 1 1.5 --overlap 500
_base_ = "moon_r50_1x_dota.py"

dataset = dict(data_root="data/DOTA-tiles-ms")
train_dataloader = dict(dataset=dataset)
val_dataloader = dict(dataset=dataset)
test_dataloader = dict(dataset=dataset)

# Storage tanks and roundabouts are round, and labelled upright.
_base_.train_dataloader.dataset.pipeline[4].update(prob=0.5, rect_obj_labels=[9, 11])
