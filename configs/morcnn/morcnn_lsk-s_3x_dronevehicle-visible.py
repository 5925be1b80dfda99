_base_ = "morcnn_lsk-s_3x_dronevehicle.py"

train_dataloader = dict(dataset=dict(label_set="visible"))
val_dataloader = dict(dataset=dict(label_set="visible"))
test_dataloader = dict(dataset=dict(label_set="visible"))
