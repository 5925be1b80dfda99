"""Pipeline steps for a pair and its label sets. They take single images too.

Beyond mmdet's keys, ``results`` holds ``label_sets``, each modality's own ``Labels``, and
``label_set``, the name of the set that the ``gt_`` keys were taken from.
"""
