# Tables 3 and 4: RoI Transformer + the multi-branch network.
_base_ = "../moon_r50_1x_dota.py"

model = dict(roi_head=dict(bbox_head=dict(loss_subspace=None, subspace_regression=None)))
