"""What every data set here does: list its files, check them all, and report once."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from morcnn.data.formats.label_files import Reader
from morcnn.data.formats.text import read_ids
from morcnn.data.inputs.description import BandsOption, InputDescription, RangeOption, RigOption
from morcnn.data.labels import ClassTable, Notes
from morcnn.data.modalities import MODALITIES
from morcnn.data.scan import Entry, Scanner
from morcnn.errors import ConfigError, DataError


class CheckedDataset(BaseDataset):
    """
    Args:
        data_root: the data set's folder.
        split: the name under which scores are reported; in a public data set, the part to read.
        classes: the class names, in order.
        aliases: other spellings' classes; None drops that spelling's objects.
        ids: the images to use, as a list or a file with one per line. By default all.
        label_set: with two label sets, the detection head's: infrared, visible or cmlf.
        border: pixels to crop from each side. Labels are shifted, not clipped.
        frame: where a pair's sizes differ, the modality whose size both take. A shared label set
            is in that image's pixels; a modality's own is in its own.
        visible_range, infrared_range: the stored values that become black and white. By default
            as the weights were trained; or ``auto``, which stretches a deep image over its own.
        visible_bands, infrared_bands: the file's bands to read, counted from 1: one, or three.
        rig: a file from ``morcnn register``, for cameras that see different views.
        trained_input: the weights' input description, as a dict. The commands fill it in.
        left_out: the paths of images not to use. Training fills in its copies of scored images.
        skip_bad: leave out samples with a missing or unreadable file, instead of stopping.
        test_mode: for scoring. Difficult objects are then ignored; in training they are objects.
        **base: options of mmengine's BaseDataset, such as ``pipeline``.
    """

    ALIASES: Mapping[str, str | None] = {}
    RELEASED = False
    """Whether the splits are a public release's, which a user cannot be asked to mend."""
    reader: Reader | None = None
    paired = True
    holdout: float = 0
    share: str | None = None
    """Which of the folder's images these are, where a holdout chose them."""

    def __init__(
        self,
        data_root: str | Path,
        *,
        split: str = "train",
        classes: Sequence[str] | None = None,
        aliases: Mapping[str, str | None] | None = None,
        ids: Sequence[str | int] | str | None = None,
        label_set: str = "infrared",
        border: int = 0,
        frame: str | None = None,
        visible_range: RangeOption = None,
        infrared_range: RangeOption = None,
        visible_bands: BandsOption = None,
        infrared_bands: BandsOption = None,
        rig: RigOption = None,
        trained_input: Mapping[str, Any] | None = None,
        left_out: Sequence[str] = (),
        skip_bad: bool = False,
        metainfo: Mapping[str, Any] | None = None,
        **base: Any,
    ) -> None:
        if label_set not in (*MODALITIES, "cmlf"):
            raise ConfigError(f"label_set is '{label_set}'; it can be infrared, visible or cmlf.")
        self.description = InputDescription.from_dict(trained_input or {}).with_options(
            paired=self.paired,
            frame=frame,
            border=border,
            visible_range=visible_range,
            infrared_range=infrared_range,
            visible_bands=visible_bands,
            infrared_bands=infrared_bands,
            rig=rig,
        )
        metainfo = dict(metainfo or {})
        names = classes or metainfo.get("classes") or self.METAINFO.get("classes") or ()
        metainfo["classes"] = (names,) if isinstance(names, str) else tuple(map(str, names))
        self.class_table = ClassTable(
            metainfo["classes"], tuple({**self.ALIASES, **(aliases or {})}.items())
        )
        self.split, self.label_set, self.skip_bad = split, label_set, skip_bad
        self.ids = base.pop("ann_file", None) or ids
        self.left_out = set(left_out)
        self.notes: Notes = Counter()
        self.problems: list[str] = []
        super().__init__(data_root=str(data_root), metainfo=metainfo, **base)

    @property
    def drops_copies(self) -> bool:
        """Whether training leaves out its copies of scored images, where it would else refuse them."""
        return self.RELEASED or bool(self.holdout)

    def entries(self) -> list[Entry]:
        """The samples' files. What is missing goes to ``problems``, what is mended to ``notes``."""
        raise NotImplementedError

    def listed_ids(self, ids: Iterable[str | int] | str | int | Path) -> list[str]:
        if isinstance(ids, int):  # how --cfg-options reads a single id
            ids = [ids]
        if isinstance(ids, str | Path):
            ids = str(ids).replace("{split}", self.split)
            within = Path(self.data_root, ids)
            ids = read_ids(within if within.is_file() else ids)
        listed = list(map(str, ids))
        unique = list(dict.fromkeys(listed))
        self.notes += Counter({"repeated ids used once": len(listed) - len(unique)})
        return unique

    def load_data_list(self) -> list[dict[str, Any]]:
        self.notes, self.problems = Counter(), []
        entries = [entry for entry in self.entries() if entry.images[0] not in self.left_out]
        scan = Scanner(self.reader, self.class_table, self.description).scan(entries)
        self.notes += scan.notes
        self.problems += scan.problems
        title = f"{self.data_root} ({self.split})"
        if self.problems and not self.skip_bad:
            more = [f"... and {len(self.problems) - 20} more"] if len(self.problems) > 20 else []
            advice = "Mend or remove them, or set skip_bad=True on the data set to go on without."
            heading = f"{title} has files that cannot be used:"
            raise DataError("\n  ".join([heading, *self.problems[:20], *more]) + f"\n{advice}")
        samples = []
        for entry, record in zip(entries, scan.records, strict=True):
            if record:
                if not self.test_mode:
                    for labels in record.labels.values():
                        labels.difficult[:] = False
                samples.append(
                    {
                        "img_id": entry.id,
                        "img_path": entry.images[0],
                        "source": {"inputs": dict(zip(MODALITIES, entry.images, strict=False))},
                        "width": record.size[0],
                        "height": record.size[1],
                        "split": self.split,
                        "label_set": self._chosen_set(record.labels),
                        "annotations": record.labels,
                    }
                )
        if not samples:
            raise DataError("\n  ".join([f"{title} has no usable images.", *self._left_out()[:20]]))
        self._report(title, samples)
        return samples

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Its ``source`` holds the arguments of ``open_scene``."""
        sample = super().get_data_info(idx)
        sample["source"]["description"], sample["share"] = self.description, self.share
        return sample

    def _left_out(self) -> list[str]:
        copies = (f"{path}: a copy of a validation or test image" for path in sorted(self.left_out))
        return [*self.problems, *copies]

    def _chosen_set(self, sets: Mapping[str, Any]) -> str | None:
        return self.label_set if len(sets) > 1 else next(iter(sets), None)

    def _report(self, title: str, samples: list[dict[str, Any]]) -> None:
        counts = [
            f"{sum(len(sample['annotations'][name].boxes) for sample in samples):,} {name} labels"
            for name in samples[0]["annotations"]
        ]
        lines = [", ".join([f"{title}: {len(samples):,} samples", *counts])]
        lines += [f"{count:,} {note}" for note, count in sorted(self.notes.items())]
        lines += [f"left out: {cause}" for cause in self._left_out()]
        print_log("\n  ".join(lines), logger="current")

    def filter_data(self) -> list[dict[str, Any]]:
        """mmdet's ``filter_cfg=dict(filter_empty_gt=True)`` leaves out training images with no objects."""
        if self.test_mode or not (self.filter_cfg or {}).get("filter_empty_gt"):
            return self.data_list
        kept = [s for s in self.data_list if any(len(x.boxes) for x in s["annotations"].values())]
        if not kept:
            raise DataError(f"{self.data_root} ({self.split}) has no objects in any label file.")
        if dropped := len(self.data_list) - len(kept):
            print_log(f"  {dropped:,} samples with no objects left out", "current")
        return kept

    def get_cat_ids(self, idx: int) -> list[int]:
        sets = self.get_data_info(idx)["annotations"].values()
        return sorted({label for labels in sets for label in labels.classes.tolist()})
