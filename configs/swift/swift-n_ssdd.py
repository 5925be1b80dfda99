_base_ = ["../_base_/models/swift-n.py", "../_base_/swift/ssdd.py"]
