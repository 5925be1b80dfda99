# Table 5: subspace-aware classification alone.
_base_ = "s-loss_r50_1x_dota.py"

model = dict(roi_head=dict(bbox_head=dict(subspace_regression=None)))
