_base_ = "loaders.py"

scale = (512, 512)
train_pipeline = [
    dict(type="TwoStreamLoadImages"),
    dict(type="TwoStreamLoadAnnotations"),
    dict(type="TwoStreamRResize", scale=scale),
    dict(type="TwoStreamRRandomFlip", prob=0.75),
    dict(type="TwoStreamPolyRandomRotate", prob=0.5),
    dict(type="TwoStreamPackInputs"),
]
test_pipeline = [
    dict(type="TwoStreamLoadImages"),
    dict(type="TwoStreamRResize", scale=scale),
    dict(type="TwoStreamLoadAnnotations"),
    dict(type="TwoStreamPackInputs"),
]

dataset = dict(type="TwoStreamVEDAIDataset", data_root="data/VEDAI", label_set="infrared", fold=1)
train_dataloader = dict(dataset=dict(**dataset, pipeline=train_pipeline))
# VEDAI has no validation split. The test split is shown during training; nothing is chosen by it.
# The images are of one size, so a batch pads none and changes no score.
val_dataloader = dict(batch_size=8, dataset=dict(**dataset, split="test", pipeline=test_pipeline))
test_dataloader = dict(batch_size=8, dataset=dict(**dataset, pipeline=test_pipeline))
