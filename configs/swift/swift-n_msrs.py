_base_ = ["../_base_/models/swift-n_pair.py", "../_base_/swift/msrs.py"]
