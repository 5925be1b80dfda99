# Table V: SMS with weights of 0.5.
_base_ = "../morcnn_lsk-s_3x_dronevehicle.py"

model = dict(roi_head=dict(visible_weight=0.5, infrared_weight=0.5))
