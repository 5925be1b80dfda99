"""MOON: oriented detection of long-tailed classes, by subspaces of similar classes.

Importing this package registers its modules, and morcnn's, with ``mmrotate.registry``.
"""

import morcnn

morcnn.register()

from moon import fast  # noqa: F401
from moon.models.bbox_head import SubspaceBBoxHead
from moon.models.branches import DecoupledBranches
from moon.models.context import ContextFPN
from moon.models.convolutions import AsymmetricConv, CrisscrossConv, SeparableConv
from moon.models.detector import MOON
from moon.models.long_tail_losses import SigmoidRoILoss
from moon.models.pooling import PositionSensitivePooling, ps_roi_align, ps_roi_align_rotated
from moon.models.roi_head import MOONRoIHead
from moon.models.self_expressive import SelfExpressiveLayer
from moon.models.subspace_loss import SubspaceLoss, subspace_loss
from moon.subspaces.statistics import combination_index

__all__ = [
    "MOON",
    "AsymmetricConv",
    "ContextFPN",
    "CrisscrossConv",
    "DecoupledBranches",
    "MOONRoIHead",
    "PositionSensitivePooling",
    "SelfExpressiveLayer",
    "SeparableConv",
    "SigmoidRoILoss",
    "SubspaceBBoxHead",
    "SubspaceLoss",
    "combination_index",
    "ps_roi_align",
    "ps_roi_align_rotated",
    "subspace_loss",
]
