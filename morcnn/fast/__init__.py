"""All that exists only for speed. ``accelerate`` is the way in, and ``takeover`` has the rule.

mmdet's per-image loops stop to ask the GPU how many boxes are left. The batched stages replace them by
arithmetic on padded tensors with masks: B images, N anchors, K boxes.
"""
