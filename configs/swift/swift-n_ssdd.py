_base_ = [
    "../_base_/models/swift-n.py",
    "../_base_/datasets/ssdd.py",
    "../_base_/schedules/swift.py",
    "../_base_/runtime.py",
]

train_dataloader = dict(batch_size=16, collate_fn=dict(type="mosaic_collate"))
