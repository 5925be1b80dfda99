_base_ = ["../_base_/models/swift-m.py", "../_base_/swift/own.py"]
