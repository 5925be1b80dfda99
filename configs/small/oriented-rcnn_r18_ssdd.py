_base_ = [
    "../_base_/models/oriented-rcnn_r18.py",
    "../_base_/datasets/ssdd.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=1)))
train_cfg = dict(max_epochs=12)
