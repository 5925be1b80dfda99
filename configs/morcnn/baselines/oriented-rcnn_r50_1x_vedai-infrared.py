# Table III: the infrared images alone.
_base_ = [
    "../../_base_/models/oriented-rcnn_r50.py",
    "../../_base_/datasets/vedai.py",
    "../../_base_/schedules/sgd_1x.py",
    "../../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=9)))
optim_wrapper = dict(optimizer=dict(lr=0.005))
load_from = "work_dirs/oriented-rcnn_r50_1x_dronevehicle-infrared/epoch_12.pth"
