# Table V: HDS-LSK + RFA.
_base_ = "hds-lsk-rfa-smff_3x_dronevehicle.py"

model = dict(fusion=dict(type="ConcatFusion"))
