_base_ = "oriented-rcnn_lsk-s_1x_dronevehicle-infrared.py"

model = dict(data_preprocessor=dict(modality="visible"))
train_dataloader = dict(dataset=dict(label_set="visible"))
val_dataloader = dict(dataset=dict(label_set="visible"))
test_dataloader = dict(dataset=dict(label_set="visible"))
