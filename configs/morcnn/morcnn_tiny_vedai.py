_base_ = "morcnn_tiny_dronevehicle.py"

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[4])), roi_head=dict(bbox_head=dict(num_classes=9))
)
dataset = dict(type="TwoStreamVEDAIDataset", data_root="data/VEDAI", fold=1)
train_dataloader = dict(dataset=dataset)
test_dataloader = dict(dataset=dataset)
