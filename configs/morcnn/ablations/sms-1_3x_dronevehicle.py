# Table V: SMS with weights of 1.
_base_ = "../morcnn_lsk-s_3x_dronevehicle.py"

model = dict(roi_head=dict(visible_weight=1, infrared_weight=1))
