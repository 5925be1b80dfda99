"""MOON's parts on morcnn's fast path."""

import copy

from torch import Tensor

from moon.models.bbox_head import SubspaceBBoxHead
from moon.models.detector import MOON
from moon.models.long_tail_losses import SigmoidRoILoss
from moon.models.roi_head import MOONRoIHead
from morcnn.fast.detector import DETECTORS
from morcnn.fast.losses import CLASS_LOSSES
from morcnn.fast.roi import ROI_HEADS, RelatingPass
from morcnn.fast.sources import DEFINITIONS
from morcnn.fast.stage import BOX_HEADS


class BranchedPass(RelatingPass):
    def run(self, index: int, rois: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        stage, pooled = self.stages[index], []
        for use, branches in self.roi_head.sources(index, self.pyramid).items():
            first, *others = (self.table(stage, maps) for maps in branches)
            table = copy.copy(first)
            table.rows = sum((other.rows for other in others), first.rows)
            pooled.append(self.roi_head.pooling[use](stage.pool(table, rois)))
        own = {"for_regression": pooled[1]} if len(pooled) == 2 else {}
        return self.run_head(index, pooled[0], valid, **own)


DEFINITIONS["moon.models.bbox_head"] = "d326cf2cd4db"
DEFINITIONS["moon.models.roi_head"] = "bdcefe988e86"
DETECTORS.add(MOON)
ROI_HEADS[MOONRoIHead] = BranchedPass
BOX_HEADS[SubspaceBBoxHead] = SubspaceBBoxHead.subspace_losses
CLASS_LOSSES.add(SigmoidRoILoss)
