_base_ = "loaders.py"

scale = (640, 512)
train_pipeline = [
    dict(type="TwoStreamLoadImages"),
    dict(type="TwoStreamLoadAnnotations"),
    dict(type="TwoStreamRResize", scale=scale),
    dict(type="TwoStreamRRandomFlip", prob=0.5, direction="horizontal"),  # most views have an up
    dict(type="TwoStreamPackInputs"),
]
test_pipeline = [
    dict(type="TwoStreamLoadImages"),
    dict(type="TwoStreamRResize", scale=scale),
    dict(type="TwoStreamLoadAnnotations"),
    dict(type="TwoStreamPackInputs"),
]

dataset = dict(type="CheckedHITUAVDataset", data_root="data/HIT-UAV")
train_dataloader = dict(dataset=dict(**dataset, pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(**dataset, pipeline=test_pipeline))
test_dataloader = val_dataloader
