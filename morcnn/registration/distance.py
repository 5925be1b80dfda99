"""How far apart a data set's two images lie, as the network gets them."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from morcnn.data.images import unstacked
from morcnn.data.inputs.scene import open_scene
from morcnn.registration import matching
from morcnn.registration.samples import evenly

_PLAINLY_APART = 0.025
"""As a share of the longer side: 16 px in 640, which is about a vehicle's width from a drone."""
_SIDE = 640


class Distance(NamedTuple):
    pixels: float
    """The median over the image."""
    too_far: bool


def measure_distance(dataset: Any) -> Distance | None:
    """For what its pairs of the commonest size have in common. None if their edges do not tell."""
    samples = list(map(dataset.get_data_info, evenly(range(len(dataset)), 200)))
    size = Counter((own["width"], own["height"]) for own in samples).most_common(1)[0][0]
    small, visibles, infrareds = matching.within(size, _SIDE), [], []
    for sample in evenly([own for own in samples if (own["width"], own["height"]) == size]):
        with open_scene(**sample["source"]) as scene:
            visible, infrared = unstacked(scene.read(size=small).values)
        visibles.append(visible.mean(2, np.float32))
        infrareds.append(infrared.mean(2, np.float32))
    found = matching.refine(visibles, infrareds, np.eye(2, 3))
    if not (found.is_certain or (found := matching.match(visibles, infrareds)).is_certain):
        return None
    points = np.mgrid[0 : small[0] : 9j, 0 : small[1] : 9j].reshape(2, -1)
    moves = found.matrix[:, :2] @ points + found.matrix[:, 2:] - points
    share = float(np.median(np.linalg.norm(moves, axis=0))) / max(small)
    return Distance(share * max(size), share > _PLAINLY_APART)
