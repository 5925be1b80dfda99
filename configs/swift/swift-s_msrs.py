_base_ = ["../_base_/models/swift-s_pair.py", "../_base_/swift/msrs.py"]
