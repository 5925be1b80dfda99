_base_ = "oriented-rcnn_r50_3x_ogsod-infrared.py"

model = dict(data_preprocessor=dict(modality="visible"))
