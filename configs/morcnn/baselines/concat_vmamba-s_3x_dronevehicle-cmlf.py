_base_ = "concat_vmamba-s_3x_dronevehicle.py"

train_dataloader = dict(dataset=dict(label_set="cmlf"))
val_dataloader = dict(dataset=dict(label_set="cmlf"))
test_dataloader = dict(dataset=dict(label_set="cmlf"))
