"""torch's file format from before 1.6, in which OpenMMLab still publishes its weights.

torch reads it only with an unpickler that runs any code. This one can build tensors and dictionaries alone.
"""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_START = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
_STORAGES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}
_BUILDERS = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_tensor_v2": lambda storage, offset, size, stride, *_: storage.as_strided(
        size, stride, offset
    ),
    **{f"torch.{name}Storage": dtype for name, dtype in _STORAGES.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, stand_ins: Mapping[str, Any], most_bytes: int) -> None:
        super().__init__(file)
        self.known, self.bytes_left = {**stand_ins, **_BUILDERS}, most_bytes
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (full_name := f"{module.replace('__builtin__', 'builtins')}.{name}") not in self.known:
            raise pickle.UnpicklingError(f"Unsupported global: {full_name}")
        return self.known[full_name]

    def persistent_load(self, description: Any) -> Tensor:
        """An empty storage. Its values follow the pickle."""
        _, dtype, key, _, count, view = description
        if key not in self.storages:
            self.bytes_left -= count * dtype.itemsize
            if view or self.bytes_left < 0:
                raise pickle.UnpicklingError("a storage that the file cannot hold")
            self.storages[key] = torch.zeros(count, dtype=dtype)
        return self.storages[key]


def is_unzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def load_unzipped(path: Path, stand_ins: Mapping[str, Any]) -> Any:
    """``stand_ins`` are called in place of the classes and functions of those full names."""
    with path.open("rb") as file:

        def unpickler() -> _Unpickler:
            return _Unpickler(file, stand_ins, path.stat().st_size)

        for _ in "magic number", "version", "platform":
            unpickler().load()
        main = unpickler()
        content, order = main.load(), unpickler().load()
        if sorted(order) != sorted(main.storages):
            raise pickle.UnpicklingError("a storage without values")
        for key in order:
            storage, count = main.storages[key], int.from_bytes(file.read(8), "little")
            filled = file.readinto(storage.view(torch.uint8).numpy().data)
            if (count, filled) != (storage.numel(), storage.nbytes):
                raise EOFError
    return content
