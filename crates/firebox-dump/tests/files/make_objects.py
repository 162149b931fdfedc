"""Write `objects/` with the real PyTorch and NumPy: `python make_objects.py`.

Unless a comment says otherwise, each tensor is 0 to 5 in two rows.
"""

import argparse
import array
import collections
import dataclasses
import enum
import io
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent / "objects"


def grid() -> torch.Tensor:
    return torch.arange(6.0).reshape(2, 3)


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass
class Plain:
    inner: Any


@dataclasses.dataclass(slots=True)
class Slots:
    inner: Any

    def __getstate__(self) -> object:
        return object.__getstate__(self)


class Color(enum.Enum):
    RED = 1


class Argument:
    def __reduce__(self) -> tuple[Any, ...]:
        return Argument, (3, grid())


class Keyword:
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {"given": grid()}


class State:
    def __getstate__(self) -> list[Any]:
        return ["version", grid()]


class Setter:
    def __reduce__(self) -> tuple[Any, ...]:
        return Setter, (), {"inner": grid()}, None, None, print


class Items(list[Any]):
    pass


class Subclass(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    """Keeps its data in an attribute, as a DTensor does."""

    @classmethod
    def __torch_dispatch__(cls, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError


def having(holder: Any, **attributes: Any) -> Any:
    for name, value in attributes.items():
        setattr(holder, name, value)
    return holder


def holders() -> dict[str, Any]:
    """Each way in which an object can hold a tensor."""
    layer = nn.Linear(3, 2, bias=False)
    layer.weight = nn.Parameter(grid())
    layer.register_buffer("mean", grid())
    shared = {"w": grid()}
    parent = Plain(grid())
    having(parent, child=having(Plain(grid()), parent=parent))
    ring: tuple[list[Any], Any] = ([], grid())
    ring[0].append(ring)
    keys = [7, 0.5, None, (1, "a"), b"raw", np.int64(8), np.str_("text"), "größe\n"]
    return {
        "named": Pair(grid(), grid()),
        "plain": Plain(grid()),
        "slots": Slots(grid()),
        "namespace": argparse.Namespace(inner=grid()),
        "argument": Argument(),
        "state": State(),
        "setter": Setter(),
        "set": {grid()},
        "frozen": frozenset([grid()]),
        "deque": collections.deque([grid()], maxlen=4),
        "items": having(Items([grid()]), note=grid()),
        "ordered": having(collections.OrderedDict(a=grid()), note=grid()),
        "counter": collections.Counter({"a": grid()}),
        "by_tensor": {grid(): {"moment": grid()}},
        "by": {key: grid() for key in keys},
        "model": nn.Sequential(layer),
        "subclass": grid().as_subclass(Subclass),
        "annotated": having(grid(), note=grid()),
        "parameter": having(nn.Parameter(grid()), note=grid()),
        "shared": [shared, shared],
        "parent": parent,
        "ring": ring,
    }


def records() -> np.ndarray:
    """Packed, so that no field after the first is aligned."""
    fields = [("flag", "u1"), ("x", ">f4"), ("in", [("y", "<f8"), ("name", "S3")])]
    packed = np.zeros((2, 3), fields)
    packed["flag"] = packed["x"] = packed["in"]["y"] = grid().numpy()
    return packed


def arrays() -> dict[str, Any]:
    """Each kind of array. The scalar is 2.5, and the mask is true where the value is 5."""
    plain = grid().numpy()
    ragged = np.empty(2, object)
    ragged[:] = [plain, {"deep": plain.copy()}]
    rows = np.zeros(2, np.dtype([("pad", "u1"), ("row", "<i4", (3,))], align=True))
    rows["row"] = plain
    return {
        "plain": plain,
        "fortran": np.asfortranarray(plain.astype(">f8")),
        "matrix": np.matrix(plain),
        "records": records(),
        "rows": rows,
        "ragged": ragged,
        "masked": np.ma.masked_equal(plain, 5),
        "scalar": np.float32(2.5),
        "empty": np.zeros((0, 3)),
        # Neither in C's order nor in Fortran's: 0 to 23, with the first two axes swapped.
        "swapped": np.arange(24.0).reshape(2, 3, 4).swapaxes(0, 1),
    }


def unreadable() -> dict[str, Any]:
    nested_file = io.BytesIO()
    np.save(nested_file, grid().numpy())
    return {
        "sparse": grid().to_sparse(),
        "csr": grid().to_sparse_csr(),
        "quantized": torch.quantize_per_tensor(grid(), 1.0, 0, torch.qint8),
        "nested": torch.nested.nested_tensor([grid(), grid()[:1]]),
        "meta": grid().to("meta"),
        "complex": np.ones(2, np.complex64),
        "strings": np.array(["a", "b"]),
        "numbers": np.array([1.0, 2], object),
        "array": array.array("f", [1.0]),
        "file": nested_file,
        "fine": grid(),
    }


def rarities() -> dict[str, Any]:
    """What only later protocols, or only `torch.save`, can hold. The storage is 0 to 5."""
    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (2, 3))
    return {
        "keyword": Keyword(),
        "wrapper": having(wrapper, local=grid()),
        "storage": grid().storage(),
        "by": {Color.RED: grid(), torch.device("cpu"): grid()},
    }


class Scale(torch.jit.ScriptModule):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(grid())
        # As text, because the file would otherwise record where its source lies.
        self.define("def forward(self, x):\n  return x * self.weight\n")


def write_frozen_script() -> None:
    torch.jit.save(Scale(), HERE / "script.pt")
    torch.jit.save(torch.jit.freeze(Scale().eval()), HERE / "frozen.pt")


def write_gradients() -> None:
    """Two sums of one batch in different orders. The bias before the norm has no gradient."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 2))
    images, labels = torch.randn(16, 1, 8, 8), torch.arange(16) % 2
    for side, order in [("baseline", torch.arange(16)), ("target", torch.randperm(16))]:
        model.zero_grad()
        nn.functional.cross_entropy(model(images[order]), labels[order]).backward()
        found = {f"grad__{name}": w.grad.numpy() for name, w in model.named_parameters()}
        np.savez(HERE / f"noise_{side}.npz", **found)


def main() -> None:
    HERE.mkdir(exist_ok=True)
    # The legacy container would copy the source of each module into the file.
    torch.serialization.get_source_lines_and_file = None
    torch.save(holders(), HERE / "holders.pt")
    torch.save(
        holders(), HERE / "holders1.pt", pickle_protocol=1, _use_new_zipfile_serialization=False
    )
    torch.save(holders(), HERE / "holders5.pt", pickle_protocol=5)
    torch.save(arrays(), HERE / "arrays.pt")
    for protocol in range(6):
        (HERE / f"arrays{protocol}.pkl").write_bytes(pickle.dumps(arrays(), protocol))
    for protocol in (0, 2, 4):
        tensors = {"w": grid(), "t": grid().T.contiguous().T, "p": nn.Parameter(grid())}
        (HERE / f"tensors{protocol}.pkl").write_bytes(pickle.dumps(tensors, protocol))
    torch.save(unreadable(), HERE / "unreadable.pt")
    torch.save(rarities(), HERE / "rarities.pt", pickle_protocol=4)
    torch.save({"value": grid(), "meta": {"mean": grid()}}, HERE / "meta.pt")
    write_frozen_script()
    write_gradients()

    # The same keys and values, in two orders. Each pair of keys has one path.
    colliding = [("a.b", grid()), ("a", {"b": grid() + 1}), (1, grid() + 2), ("1", grid() + 3)]
    torch.save(dict(colliding), HERE / "colliding.pt")
    torch.save(dict(reversed(colliding)), HERE / "colliding_reversed.pt")

    plain = grid().numpy()
    np.save(HERE / "records.npy", np.asfortranarray(records()))
    np.save(HERE / "dict.npy", np.array({"a": plain, "b": [grid()]}))
    stored = {name: arrays()[name] for name in ("plain", "records", "rows", "ragged")}
    np.savez_compressed(HERE / "arrays.npz", **stored)
    with (HERE / "appended.npy").open("wb") as file:
        np.save(file, plain)
        np.save(file, plain)
    (HERE / "appended.pkl").write_bytes(pickle.dumps({"a": plain}) + pickle.dumps({"a": plain}))


if __name__ == "__main__":
    main()
