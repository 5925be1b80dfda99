# Table V: HDS-LSK + SMFF. The paper's 52.75 M is the count without EFG; for that, add
# backbone=dict(efg=False).
_base_ = "hds-lsk-rfa-smff_3x_dronevehicle.py"

model = dict(neck=dict(type="mmdet.FPN"))
