# Tiles, from: morcnn split data/DOTA data/DOTA-tiles
_base_ = "loaders.py"

scale = (1024, 1024)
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

dataset = dict(type="CheckedDOTADataset", data_root="data/DOTA-tiles")
train_dataloader = dict(
    dataset=dict(**dataset, filter_cfg=dict(filter_empty_gt=True), pipeline=train_pipeline)
)
# The test split's labels are secret: morcnn test ... --split test --submission FILE.zip
val_dataloader = dict(dataset=dict(**dataset, pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(**dataset, split="val", pipeline=test_pipeline))
