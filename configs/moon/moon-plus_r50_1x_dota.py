# The paper's recipe, and what docs/ablations.md supports adding to it.
_base_ = "moon_r50_1x_dota.py"

train_dataloader = dict(sampler=dict(_delete_=True, type="mmdet.ClassAwareSampler"))
