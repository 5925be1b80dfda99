_base_ = "loaders.py"

scale = (640, 512)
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

dataset = dict(
    type="TwoStreamDroneVehicleDataset", data_root="data/DroneVehicle", label_set="infrared"
)
train_dataloader = dict(dataset=dict(**dataset, pipeline=train_pipeline))
# The images are of one size, so a batch pads none and changes no score.
val_dataloader = dict(batch_size=8, dataset=dict(**dataset, pipeline=test_pipeline))
test_dataloader = dict(batch_size=8, dataset=dict(**dataset, pipeline=test_pipeline))
