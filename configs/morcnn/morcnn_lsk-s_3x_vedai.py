_base_ = [
    "../_base_/models/morcnn_lsk-s.py",
    "../_base_/datasets/vedai.py",
    "../_base_/schedules/adamw_3x.py",
    "../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=9)))
load_from = "work_dirs/morcnn_lsk-s_3x_dronevehicle/epoch_36.pth"
