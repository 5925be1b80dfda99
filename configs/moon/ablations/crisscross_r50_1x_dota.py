# Table 4: the crisscross convolution without decoupling.
_base_ = "m-net_r50_1x_dota.py"

model = dict(branches=dict(decouple=False), roi_head=dict(bbox_head=dict(decoupled=False)))
