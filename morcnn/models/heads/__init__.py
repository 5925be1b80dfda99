"""The two stages of the detector, on padded batches.

The modules, parameters and settings are mmdet's. Its per-image loops, which stop to ask the GPU
how many boxes are left, are replaced by arithmetic on tensors of fixed size with masks.
"""
