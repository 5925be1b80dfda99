# How the shipped weights `thermal-drone` were trained: see docs/thermal-drone.md.
_base_ = "swift-n_hituav.py"

model = dict(test_cfg=dict(vote_width=0))
randomness = dict(seed=0)
train_cfg = dict(max_epochs=34, val_interval=34)
train_dataloader = dict(
    collate_fn=dict(zoom=(0.7, 1.4)),
    dataset=dict(
        _delete_=True,
        type="ClassBalancedDataset",  # few images have an OtherVehicle, so these are repeated
        oversample_thr=0.2,
        dataset=_base_.train_dataloader.dataset,
    ),
)
