_base_ = "adamw_1x.py"

optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.0025, momentum=0.9, weight_decay=1e-4))
