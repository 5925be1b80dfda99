# The paper's additions to its one-modality baseline.
_base_ = "oriented-rcnn_lsk-s.py"

model = dict(
    data_preprocessor=dict(modality=None),
    backbone=dict(type="HDSLSK"),
    fusion=dict(type="SMFF"),
    neck=dict(type="RFAFPN"),
    roi_head=dict(stream_channels="auto", visible_weight=0.0625, infrared_weight=0.0625),
)
