"""``data.yaml``, as Ultralytics and Roboflow write it, with keys of ours for pairs and other labels."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from morcnn.data.folders import locate_place
from morcnn.data.formats.text import read_ids, read_text
from morcnn.data.inputs.reader import IMAGE_SUFFIXES
from morcnn.data.labels import ClassTable, LineError
from morcnn.data.patterns import split_pattern
from morcnn.errors import ConfigError, DataError

SPLITS = ("train", "val", "test")
_SPELLINGS = {"valid": "val", "validation": "val"}
_OPTIONS = (
    *("label_format", "label_set", "aliases", "holdout", "skip_bad", "frame", "border"),
    *("visible_range", "infrared_range", "visible_bands", "infrared_bands"),
)
"""They go to the data sets as they are."""
_KEYS = (*SPLITS, *_OPTIONS, "path", "names", "nc", "channels", "infrared", "labels", "rig", "size")
_OTHER_TOOLS_KEYS = ("download", "roboflow", "minival", "yaml_file", "masks_dir")
_LABEL_FOLDERS = ("labels", "labelTxt", "Annotations")
_MOST_BYTES, _MOST_CLASSES = 1 << 20, 10_000


def is_data_file(name: str | Path) -> bool:
    """mmengine's own configs can be YAML too, and have a model."""
    if Path(name).suffix.casefold() not in (".yaml", ".yml"):
        return False
    return not re.search(r"^(_base_|train_dataloader):", read_text(name), re.MULTILINE)


class DataFile:
    """
    Args:
        data_root: in place of the file's ``path``.
    """

    def __init__(self, path: Path, data_root: str | None = None) -> None:
        self.path = path
        self._read()
        self.classes, self.size = self._classes(), self._content.get("size")
        self.paired = "infrared" in self._content or "infrared_bands" in self._content
        if self.size is not None and type(self.size) is not int:
            raise self._error("size", "size must be a number of pixels")
        bands_chosen = {"visible_bands", "infrared_bands"} & self._content.keys()
        if self._content.get("channels", 3) not in (1, 3) and not bands_chosen:
            raise self._error("channels", "choose among them with visible_bands and infrared_bands")
        if "rig" in self._content and not self.paired:
            raise self._error("rig", "rig is for pairs: give the second images as infrared")
        if "train" not in self._content:
            raise self._error("train", "it needs train, the folder of the training images")
        self.root = Path(data_root).absolute() if data_root else self._find_root()

    def check_training_images(self) -> None:
        for name in self._paths("train", self._content["train"]):
            if not _locate(self.root, name):
                raise self._error("train", f"train names {self.root / name}, which does not exist")

    def _read(self) -> None:
        text = read_text(self.path, _MOST_BYTES)
        try:
            content, tree = yaml.safe_load(text), yaml.compose(text, yaml.SafeLoader)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
            cause = f"not valid YAML: {getattr(error, 'problem', None) or error}"
            raise LineError(f"{cause}. A path that starts with * or {{ needs quotes").at(
                self.path, line
            ) from None
        if not isinstance(content, dict):
            raise LineError("expected keys such as train, val and names").at(self.path, 1)
        self._nodes: dict[str, Any] = {}
        for key, value in tree.value:
            name = _SPELLINGS.get(str(key.value), str(key.value))
            if self._nodes.setdefault(name, (key, value))[0] is not key:
                raise LineError(f"{name} is given twice").at(self.path, key.start_mark.line + 1)
            if name not in (*_KEYS, *_OTHER_TOOLS_KEYS):
                near = difflib.get_close_matches(name.casefold(), _KEYS, 1)
                hint = f"did you mean {near[0]}?" if near else f"the keys are {', '.join(_KEYS)}"
                raise self._error(name, f"{name[:40]!r} is not known; {hint}")
        self._content = {_SPELLINGS.get(k, k): v for k, v in content.items() if v not in (None, "")}

    def _error(self, key: str, cause: str) -> DataError:
        line = self._nodes[key][0].start_mark.line + 1 if key in self._nodes else 1
        return LineError(cause).at(self.path, line)

    def _names_as_written(self) -> list[Any]:
        """YAML would make ``no`` False, and ``007`` a number."""
        node = self._nodes["names"][1]
        if isinstance(node, yaml.SequenceNode):
            return [own.value for own in node.value]
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        numbered = {str(key.value): own.value for key, own in pairs}
        return [numbered.get(str(number)) for number in range(len(pairs))]

    def _classes(self) -> list[str]:
        count = self._content.get("nc")
        if "names" not in self._content:
            if not (type(count) is int and 0 < count <= _MOST_CLASSES):
                raise self._error("nc", "it needs names, the list of the classes")
            return [f"class_{number}" for number in range(count)]
        names = self._names_as_written()
        if not (names and all(isinstance(name, str) and name for name in names)):
            raise self._error("names", "names must be a list, or be numbered from 0 without a gap")
        if count is not None and str(count) != str(len(names)):
            raise self._error("nc", f"nc does not match the {len(names)} names")
        try:
            return list(ClassTable(tuple(names)).names)
        except ConfigError as error:
            raise self._error("names", str(error)) from None

    def _paths(self, key: str, value: Any) -> list[str]:
        paths = value if isinstance(value, list) else [value]
        if not (paths and all(isinstance(own, str | int) for own in paths)):
            raise self._error(key, f"{key} must be a path, or a list of paths")
        return [str(Path(str(own).replace("\\", "/")).expanduser()) for own in paths]

    def _find_root(self) -> Path:
        """The first place that has any of the splits. A ``path`` is often that of another machine."""
        here, stated = (
            self.path.absolute().parent,
            self._paths("path", self._content.get("path", "")),
        )
        roots = (
            here / stated[0],
            *([Path(stated[0]).absolute()] if "path" in self._content else ()),
            here,
        )
        names = [
            own for s in SPLITS if s in self._content for own in self._paths(s, self._content[s])
        ]
        return next((root for root in roots if any(_locate(root, own) for own in names)), roots[0])

    def _place(self, name: str) -> Path:
        return _locate(self.root, name) or self.root / name

    def _partners(self, key: str, value: Any, split: str, count: int) -> list[Path]:
        """``infrared`` or ``labels`` for a split: by its name, or one path with ``{split}`` in it."""
        if isinstance(value, dict):
            value = {_SPELLINGS.get(name, name): own for name, own in value.items()}.get(split)
        if value is None:
            raise self._error(key, f"{key} has no path for {split}")
        names = self._paths(key, value)
        if len(names) not in (1, count):
            raise self._error(key, f"{key} has {len(names)} paths for {split}, which has {count}")
        spellings = [split, *(own for own in _SPELLINGS if _SPELLINGS[own] == split)]
        forms = [[name.replace("{split}", own) for own in spellings] for name in names]
        found = (next((x for x in own if _locate(self.root, x)), own[0]) for own in forms)
        return list(map(self._place, found)) * (count // len(names))

    def _images(self, split: str) -> Iterator[tuple[Path, str | list[str] | None]]:
        """Each folder, and the ids to take from it."""
        for place in map(self._place, self._paths(split, self._content[split])):
            if not place.is_file():
                yield place, None
                continue
            by_folder: dict[Path, list[str]] = {}
            for line in read_ids(place):
                name = line.replace("\\", "/")
                if not name.casefold().endswith(IMAGE_SUFFIXES):
                    raise DataError(f"{place}: expected paths of images; found {line[:80]!r}")
                folder = re.match("(.*/)?images(?=/)|.*(?=/)|", name)[0]  # type: ignore[index]
                by_folder.setdefault(Path(folder), []).append(name)
            for folder, ids in by_folder.items():
                found = _locate(place.parent, str(folder)) or self._place(str(folder))
                yield found, str(place) if len(by_folder) == 1 else ids

    def datasets(self, split: str) -> list[dict[str, Any]]:
        """Their configs. An absent ``test`` is ``val``, and an absent ``val`` a holdout of ``train``.

        ``all`` is the test images without a holdout.
        """
        if split not in (*SPLITS, "all"):
            raise ConfigError(f"A data file's splits are train, val, test and all, not '{split}'.")
        earlier = SPLITS[: SPLITS.index(split) + 1] if split in SPLITS else SPLITS
        source = [own for own in earlier if own in self._content][-1]
        images, ids = zip(*self._images(source), strict=True)
        labels: list[Any] = [str(_labels_beside(own)) for own in images]
        stated = self._content.get("labels")
        if isinstance(stated, dict) and stated.keys() <= {"visible", "infrared"}:
            sets = {k: self._partners("labels", v, source, len(images)) for k, v in stated.items()}
            labels = [{k: str(own[i]) for k, own in sets.items()} for i in range(len(images))]
        elif stated is not None:
            labels = list(map(str, self._partners("labels", stated, source, len(images))))
        infrared = list(images)
        if "infrared" in self._content:
            infrared = self._partners("infrared", self._content["infrared"], source, len(images))
        common = {
            "data_root": str(self.root),
            "split": "val" if split == "test" != source else split,
            "classes": self.classes,
            "holdout": 0.2,
            **{key: self._content[key] for key in _OPTIONS if key in self._content},
        }
        if self._content.get("rig") == "none":
            common["rig"] = "none"
        elif "rig" in self._content:
            (rig,) = self._paths("rig", self._content["rig"])[:1]
            common["rig"] = str(_locate(self.path.absolute().parent, rig) or self._place(rig))
        return [
            common | self._streams(images[i], infrared[i]) | {"labels": labels[i], "ids": ids[i]}
            for i in range(len(images))
        ]

    def _streams(self, images: Path, infrared: Path) -> dict[str, str]:
        if self.paired:
            return {"type": "TwoStreamDataset", "visible": str(images), "infrared": str(infrared)}
        return {"type": "CheckedDOTADataset", "images": str(images)}


def _locate(root: Path, name: str) -> Path | None:
    """Roboflow writes ``../train/images`` for a folder that lies beside the file."""
    return locate_place(root, name.removeprefix("../")) or locate_place(root, name)


def _labels_beside(images: Path) -> Path:
    """Where the last ``images`` in the path is ``labels``; or next to the images; or among them."""
    folder = split_pattern(images)[0]
    ancestors = [own for own in (folder, *folder.parents) if own.name.casefold() == "images"][:1]
    mirrored = [(own.parent, Path("labels", folder.relative_to(own))) for own in ancestors]
    beside = [(folder.parent, Path(name)) for name in _LABEL_FOLDERS]
    return next(filter(None, (locate_place(*own) for own in (*mirrored, *beside))), folder)
