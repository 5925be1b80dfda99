# Table I, and the first row of Table V: Oriented R-CNN on the infrared images alone.
_base_ = [
    "../../_base_/models/oriented-rcnn_r50.py",
    "../../_base_/datasets/dronevehicle.py",
    "../../_base_/schedules/sgd_1x.py",
    "../../_base_/runtime.py",
]

optim_wrapper = dict(optimizer=dict(lr=0.005))
