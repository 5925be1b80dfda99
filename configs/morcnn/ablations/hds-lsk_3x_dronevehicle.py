# Table V: HDS-LSK alone.
_base_ = "hds-lsk-rfa_3x_dronevehicle.py"

model = dict(neck=dict(type="mmdet.FPN"))
