_base_ = "morcnn-plus_lsk-s_3x_dronevehicle.py"

train_dataloader = dict(dataset=dict(label_set="cmlf"))
val_dataloader = dict(dataset=dict(label_set="cmlf"))
test_dataloader = dict(dataset=dict(label_set="cmlf"))
