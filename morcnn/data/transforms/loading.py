"""The first and last steps of a pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs
from mmengine.structures import InstanceData
from mmrotate.registry import TRANSFORMS
from mmrotate.structures.bbox import RotatedBoxes

from morcnn.data.inputs.scene import open_scene
from morcnn.data.modalities import MODALITIES
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.data.transforms.results import Results, set_targets
from morcnn.errors import DataError


@TRANSFORMS.register_module()
class TwoStreamLoadImages(BaseTransform):
    """Read a pair into ``img``: BGR and BGR, as levels of 0..255."""

    def transform(self, results: Results) -> Results:
        with open_scene(**results["source"]) as scene:
            scene.check_not_swapped()
            image = scene.read().values
        shape = image.shape[:2]
        if shape != (results.get("height", shape[0]), results.get("width", shape[1])):
            raise DataError(f"{results['img_path']}: its size is not the one in its header")
        results.update(img=image, img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0))
        return results


@TRANSFORMS.register_module()
class TwoStreamLoadAnnotations(BaseTransform):
    """Load each modality's labels, and the data set's ``label_set`` as the detection targets."""

    def transform(self, results: Results) -> Results:
        sets = results["annotations"]
        results["label_sets"] = {name: sets[name] for name in MODALITIES if name in sets}
        set_targets(results, chosen_labels(sets, results["label_set"]))
        return results


@TRANSFORMS.register_module()
class TwoStreamPackInputs(PackDetInputs):
    """mmdet's packing, with ``visible_instances`` and ``infrared_instances`` where there are two sets."""

    def __init__(self, meta_keys: Sequence[str] = ()) -> None:
        own = "img_id", "img_path", "source", "split", "share", "label_set", "label_scale", "whole"
        super().__init__(meta_keys=())  # mmdet 3.0 would insist on every key
        self.optional_keys = (*own, "ori_shape", "img_shape", "scale_factor", *meta_keys)

    def transform(self, results: Results) -> dict[str, Any]:
        packed = super().transform({key: value for key, value in results.items() if key != "img"})
        # Channels stay last in memory, which is how the model wants them.
        packed["inputs"] = torch.from_numpy(np.ascontiguousarray(results["img"])).permute(2, 0, 1)
        sample = packed["data_samples"]
        sample.set_metainfo({key: results[key] for key in self.optional_keys if key in results})
        for name, labels in results.get("label_sets", {}).items():
            boxes, classes, _ = labels.select(~labels.difficult)
            instances = InstanceData(bboxes=RotatedBoxes(boxes), labels=torch.from_numpy(classes))
            sample.set_field(instances, f"{name}_instances")
        if "picture_mask" in results:
            sample.set_field(torch.from_numpy(results["picture_mask"] == 255), "picture_mask")
        return packed
