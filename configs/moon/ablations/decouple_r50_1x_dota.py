# Table 4: decoupling without the crisscross convolution.
_base_ = "m-net_r50_1x_dota.py"

model = dict(branches=dict(crisscross=False))
