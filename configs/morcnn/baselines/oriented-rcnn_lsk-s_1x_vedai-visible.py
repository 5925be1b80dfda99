_base_ = "oriented-rcnn_lsk-s_1x_vedai-infrared.py"

model = dict(data_preprocessor=dict(modality="visible"))
load_from = "work_dirs/oriented-rcnn_lsk-s_1x_dronevehicle-visible/epoch_12.pth"
