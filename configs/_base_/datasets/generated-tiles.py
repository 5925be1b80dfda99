# The demo's scenes, in DOTA's layout.
_base_ = "loaders.py"

scale = (160, 128)
train_pipeline = [
    dict(type="TwoStreamLoadImages"),
    dict(type="TwoStreamLoadAnnotations"),
    dict(type="TwoStreamRResize", scale=scale),
    dict(type="TwoStreamRRandomFlip", prob=0.75),
    dict(type="TwoStreamPolyRandomRotate", prob=0),
    dict(type="TwoStreamPackInputs"),
]
test_pipeline = [
    dict(type="TwoStreamLoadImages"),
    dict(type="TwoStreamRResize", scale=scale),
    dict(type="TwoStreamLoadAnnotations"),
    dict(type="TwoStreamPackInputs"),
]

dataset = dict(
    type="CheckedDOTADataset",
    data_root="data/DOTA-tiles",
    classes=["small-vehicle", "large-vehicle", "ship", "tennis-court", "swimming-pool", "bridge"],
)
train_dataloader = dict(
    dataset=dict(**dataset, filter_cfg=dict(filter_empty_gt=True), pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(**dataset, pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(**dataset, pipeline=test_pipeline))
