"""Group classes by their combination index (Eq. 4-5). A group is a list of class numbers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from morcnn.data.labels import ClassTable, LineError, plain_name
from morcnn.errors import ConfigError

Groups = list[list[int]]
_EQUATION_5 = (
    ("bridge", "helicopter", "ground-track-field", "plane"),
    ("large-vehicle", "small-vehicle", "ship"),
    ("harbor", "swimming-pool"),
    ("tennis-court", "basketball-court"),
    ("roundabout", "soccer-ball-field"),
    ("baseball-diamond", "storage-tank"),
)


def papers_groups(classes: Sequence[str]) -> list[list[str]] | None:
    """By name, if these are DOTA's classes."""
    theirs = {plain_name(name) for group in _EQUATION_5 for name in group}
    return list(map(list, _EQUATION_5)) if set(map(plain_name, classes)) == theirs else None


def _groups(index: np.ndarray, clusters: np.ndarray) -> Groups:
    """By rising index. Classes with no objects, whose index is NaN, form a last group."""
    known = np.flatnonzero(~np.isnan(index))
    groups = [known[clusters == cluster].tolist() for cluster in np.unique(clusters)]
    groups.sort(key=lambda group: index[group].mean())
    return groups + ([np.flatnonzero(np.isnan(index)).tolist()] if len(known) < len(index) else [])


def by_index(index: np.ndarray, count: int | None = None) -> Groups:
    """Ward's clustering of log(1 + index). The default count, 1.5·sqrt(classes), gives DOTA's six."""
    values = np.log1p(index[~np.isnan(index)])
    if count is None:
        count = min(len(values), round(1.5 * len(values) ** 0.5))
    if not 1 <= count <= len(values):
        raise ConfigError(f"{len(values)} classes have objects, which cannot make {count} groups.")
    if count == len(values):
        return _groups(index, np.arange(count))
    return _groups(index, hierarchy.cut_tree(hierarchy.ward(values[:, None]), count)[:, 0])


def by_accuracy(index: np.ndarray, aps: np.ndarray) -> Groups:
    """Eq. 4 with ``aps`` as (detectors, classes) in 0..1, and the index rescaled to 0..1 too.

    AP is a class's mean over the detectors and δ its variance. The relation is not transitive, so
    groups grow, closest first, only while every pair in them satisfies it.
    """
    known = ~np.isnan(index)
    if known.sum() == 1:
        return _groups(index, np.zeros(1))
    scaled = index[known] / (np.ptp(index[known]) or 1)
    allowance = pdist(np.stack([aps.mean(0), aps.var(0)], 1)[known], "cityblock")
    ratio = np.divide(
        pdist(scaled[:, None]), allowance, out=np.full(len(allowance), 2.0), where=allowance > 0
    )
    return _groups(index, hierarchy.fcluster(hierarchy.complete(ratio), 1 - 1e-12, "distance"))


def subspace_of_each_class(groups: Sequence[Sequence[str]], classes: Sequence[str]) -> list[int]:
    """Every class must be in exactly one group."""
    table = ClassTable(tuple(classes))
    subspaces: dict[int | None, int] = {}
    for number, group in enumerate(groups):
        if isinstance(group, str) or not group:
            raise ConfigError(f"subspaces: each group is a list of class names; got {group!r}")
        for name in group:
            try:
                label = table.index(str(name), Counter())
            except LineError as error:
                raise ConfigError(
                    f"subspaces: {error}. Make new groups with: morcnn subspaces, or set subspaces='auto'"
                ) from None
            if label in subspaces:
                raise ConfigError(f"subspaces: {name!r} is in two groups, or twice in one.")
            subspaces[label] = number
    if missing := [name for label, name in enumerate(classes) if label not in subspaces]:
        raise ConfigError(f"subspaces: no group holds {', '.join(missing)}.")
    return [subspaces[label] for label in range(len(classes))]
