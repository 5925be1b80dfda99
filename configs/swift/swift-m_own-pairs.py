_base_ = ["../_base_/models/swift-m_pair.py", "../_base_/swift/own-pairs.py"]
