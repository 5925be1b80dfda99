_base_ = [
    "../_base_/models/morcnn_lsk-s.py",
    "../_base_/datasets/dronevehicle.py",
    "../_base_/schedules/adamw_3x.py",
    "../_base_/runtime.py",
]
