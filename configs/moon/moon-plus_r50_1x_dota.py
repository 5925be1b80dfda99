# The paper's recipe, with the additions that docs/ablations.md lists.
_base_ = "moon_r50_1x_dota.py"

train_dataloader = dict(sampler=dict(_delete_=True, type="ClassBalancedSampler"))
