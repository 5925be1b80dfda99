"""Match two sensors' images by the direction of their edges, which is all that they have in common.

A rig maps every pair alike, so the correlations of several pairs are added before a peak is sought.
Matrices are 2x3, from infrared pixels to visible ones.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from morcnn.data.images import warped
from morcnn.data.inputs.rig import chained, inverted, resizing
from morcnn.data.inputs.source import Size

Images = Sequence[np.ndarray]
"""Grey float32 images of one size."""

SHARES = np.geomspace(0.25, 1.25, 55)
"""The infrared view's width, as shares of the visible one's, that the search tries."""
DEGREES = range(-6, 7, 2)
_SEARCH_SIDE, _SEARCH_PAIRS = 192, 8
_REFINING_SIDES = (160, 320, 640)
BLOCKS, _REACH, _TOLERANCE = 5, 8, 1.5
"""Blocks along each side; how far each is moved; how far from the fit it may end, and still agree."""
_LEAST_AGREEING = 10


class Match(NamedTuple):
    matrix: np.ndarray
    agreeing: int
    """Blocks that found this mapping on their own. Chance gives three to six."""
    share_of_pairs: float = 0
    """Those that found it on their own. One sharp pair can outweigh others that lie quite differently."""

    @property
    def is_certain(self) -> bool:
        return self.agreeing >= _LEAST_AGREEING and self.share_of_pairs > 0.5


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def _scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def within(size: Size, side: int) -> Size:
    return _scaled(size, min(1, side / max(size)))


def shrunk(image: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _edges(image: np.ndarray) -> np.ndarray:
    """(H, W, 2): twice each edge's angle, so that its polarity is lost, as a vector of up to 1."""
    smooth = cv2.GaussianBlur(image, (0, 0), 0.7)
    dx, dy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    strength = dx * dx + dy * dy
    noise = float(np.median(strength[::3, ::3]) + 0.1 * strength.mean() + 1e-6)
    weight = 1 / (strength + noise)
    edges = cv2.merge([(dx * dx - dy * dy) * weight, 2 * dx * dy * weight])
    return edges - cv2.blur(edges, (15, 15))  # a wide region of one direction would match anywhere


def _turning(size: Size, degrees: float, to_size: Size) -> np.ndarray:
    """About an image's centre, which goes to the centre of a canvas."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, -sin], [sin, cos]])
    return np.column_stack([turn, np.divide(to_size, 2) - turn @ np.divide(size, 2)])


def search(visibles: Images, infrareds: Images) -> np.ndarray:
    """The best of all scales and turns. An FFT tries every shift at once."""
    every = math.ceil(len(visibles) / _SEARCH_PAIRS)
    visibles, infrareds = visibles[::every], infrareds[::every]
    visible_size, infrared_size = size_of(visibles[0]), size_of(infrareds[0])
    small = _scaled(visible_size, _SEARCH_SIDE / max(visible_size))
    width, height = (fft.next_fast_len(side * 5 // 4) for side in small)

    def spectra(edges: Images, matrix: np.ndarray) -> np.ndarray:
        placed = np.stack([warped(own, matrix, (width, height)) for own in edges])
        return fft.fft2(placed.view(np.complex64)[..., 0])

    centring = _turning(small, 0, (width, height))
    scene = spectra([_edges(shrunk(own, small)) for own in visibles], centring)
    best_score, best = -math.inf, np.eye(2, 3)
    for share in SHARES:
        size = _scaled(infrared_size, share * small[0] / infrared_size[0])
        edges = [_edges(shrunk(own, size)) for own in infrareds]
        norm = np.linalg.norm(edges) + 1e-6
        for degrees in DEGREES:
            turning = _turning(size, degrees, (width, height))
            scores = fft.fftshift(fft.ifft2((scene * spectra(edges, turning).conj()).sum(0)).real)
            _, peak, _, (x, y) = cv2.minMaxLoc(scores)
            if peak / norm > best_score:
                shift = np.column_stack([np.eye(2), (x - width // 2, y - height // 2)])
                best_score = peak / norm
                best = chained(resizing(infrared_size, size), turning, shift)
    return chained(best, inverted(centring), resizing(small, visible_size))


def _peak(scores: np.ndarray) -> np.ndarray | None:
    """Its x and y, between pixels by a parabola; None at the rim, where it is no peak."""
    _, top, _, (x, y) = cv2.minMaxLoc(scores)
    if not (0 < x < scores.shape[1] - 1 and 0 < y < scores.shape[0] - 1):
        return None
    before, after = scores[[y, y - 1], [x - 1, x]], scores[[y, y + 1], [x + 1, x]]
    return (x, y) + (after - before) / (2 * (2 * top - before - after) + 1e-9)


def _block_moves(visible_edges: Images, infrared_edges: Images) -> np.ndarray:
    """(N, 2, 2): each block's centre in the infrared images, and where the visible ones show it."""
    xs, ys = (
        np.linspace(_REACH, side - _REACH, BLOCKS + 1).astype(int)
        for side in size_of(infrared_edges[0])
    )
    moves = []
    for (left, right), (top, bottom) in itertools.product(*map(itertools.pairwise, (xs, ys))):
        block = np.s_[top:bottom, left:right]
        around = np.s_[top - _REACH : bottom + _REACH, left - _REACH : right + _REACH]
        pairs = zip(visible_edges, infrared_edges, strict=True)
        scores = [cv2.matchTemplate(a[around], b[block], cv2.TM_CCORR) for a, b in pairs]
        if (peak := _peak(np.sum(scores, 0))) is not None:
            centre = np.array([left + right, top + bottom]) / 2
            moves.append((centre, centre + peak - _REACH))
    return np.reshape(moves, (-1, 2, 2)).astype(np.float32)


def _edges_on_grid(
    visibles: Images, infrareds: Images, matrix: np.ndarray, size: Size
) -> tuple[Images, Images]:
    """Both sensors' edges, on the infrared images' grid at that size."""
    visible_size = size_of(visibles[0])
    from_visible = chained(inverted(matrix), resizing(size_of(infrareds[0]), size))
    small = _scaled(visible_size, min(1, math.sqrt(abs(np.linalg.det(from_visible[:, :2])))))
    from_small = chained(resizing(small, visible_size), from_visible)
    return (
        [_edges(warped(shrunk(own, small), from_small, size)) for own in visibles],
        [_edges(shrunk(own, size)) for own in infrareds],
    )


def _refine_once(visibles: Images, infrareds: Images, matrix: np.ndarray, size: Size) -> Match:
    moves = _block_moves(*_edges_on_grid(visibles, infrareds, matrix, size))
    if len(moves) < 4:
        return Match(matrix, 0)
    starts, ends = np.ascontiguousarray(moves.transpose(1, 0, 2))
    correction, agree = cv2.estimateAffine2D(starts, ends, ransacReprojThreshold=_TOLERANCE)
    if correction is None or not abs(np.linalg.det(correction[:, :2]) - 1) < 0.5:
        return Match(matrix, 0)
    to_grid = resizing(size_of(infrareds[0]), size)
    return Match(chained(to_grid, correction, inverted(to_grid), matrix), int(agree.sum()))


def _share_in_place(visible_edges: Images, infrared_edges: Images) -> float:
    """Of the pairs, those that match best about as they lie."""
    reach = min(size_of(infrared_edges[0])) // 6
    inner, pairs = (
        np.s_[reach:-reach, reach:-reach],
        zip(visible_edges, infrared_edges, strict=True),
    )
    peaks = [_peak(cv2.matchTemplate(a, b[inner], cv2.TM_CCORR)) for a, b in pairs]
    return float(np.mean([p is not None and np.hypot(*p - reach) <= 2 * _TOLERANCE for p in peaks]))


def refine(visibles: Images, infrareds: Images, matrix: np.ndarray) -> Match:
    """From coarse to fine, each block finds its own shift, and an affine mapping is fitted to them.

    It ends at the finest resolution at which the blocks still agree.
    """
    own_size = size_of(infrareds[0])
    sizes = [_scaled(own_size, side / max(own_size)) for side in _REFINING_SIDES]
    found = Match(matrix, 0)
    if min(sizes[0]) < 2 * _REACH + 4 * BLOCKS:
        return found
    for size in sizes:
        finer = _refine_once(visibles, infrareds, found.matrix, size)
        if finer.agreeing >= min(_LEAST_AGREEING, found.agreeing + 1):
            found = finer
    edges = _edges_on_grid(visibles, infrareds, found.matrix, sizes[0])
    return found._replace(share_of_pairs=_share_in_place(*edges))


def match(visibles: Images, infrareds: Images) -> Match:
    return refine(visibles, infrareds, search(visibles, infrareds))
