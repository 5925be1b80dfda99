_base_ = ["../_base_/models/swift-s.py", "../_base_/swift/own.py"]
