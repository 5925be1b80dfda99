# Table V: everything but SMS.
_base_ = "../morcnn_lsk-s_3x_dronevehicle.py"

model = dict(roi_head=dict(stream_channels=None))
