train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=6, val_interval=1)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=3e-4, weight_decay=0.05),
    clip_grad=dict(max_norm=35, norm_type=2),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=100),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.02, convert_to_iter_based=True),
]
auto_scale_lr = dict(enable=False, base_batch_size=2)
