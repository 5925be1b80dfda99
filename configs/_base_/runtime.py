_base_ = "mmrotate::_base_/default_runtime.py"

custom_imports = dict(imports=["morcnn"])
default_hooks = dict(checkpoint=dict(max_keep_ckpts=3), accelerate=dict(type="AccelerateHook"))
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
