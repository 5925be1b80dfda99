_base_ = ["../_base_/models/swift-s.py", "../_base_/swift/hituav.py"]

model = dict(bbox_head=dict(num_classes=4))
