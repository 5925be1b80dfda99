_base_ = [
    "../_base_/models/moon_r50.py",
    "../_base_/datasets/dota-ms-rr.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

custom_imports = dict(imports=["moon"])
