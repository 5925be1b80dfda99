# Table 5: subspace-aware regression alone.
_base_ = "s-loss_r50_1x_dota.py"

model = dict(roi_head=dict(bbox_head=dict(loss_subspace=None)))
