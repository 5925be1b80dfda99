_base_ = ["../_base_/models/swift-s_pair.py", "../_base_/swift/msrs.py"]

model = dict(bbox_head=dict(num_classes=3))
