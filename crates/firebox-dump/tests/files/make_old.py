"""Write `old/`. Run it with Python 2.7 and NumPy, and again with PyTorch 1.1 under Python 3.

It is in the syntax that both Pythons share. Each tensor is 0 to 5 in two rows.

No PyTorch from before 1.1, or for Python 2, is on conda-forge. So stand-ins for its classes fill
its two early containers, and `--check` has a current PyTorch confirm what those files hold.
"""

# ruff: noqa: UP004, UP036

import collections
import io
import os
import pickle
import struct
import sys
import tarfile
import types

import numpy as np

HERE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "old")
GRID = np.arange(6, dtype="<f4").reshape(2, 3)
# A storage in which the grid begins at the third element.
STORED = struct.pack("<q2f", 8, -1, -1) + GRID.tobytes()


class Classic:
    pass


class Modern(object):
    pass


def write(name, data):
    # type: (str, bytes) -> None
    with open(os.path.join(HERE, name), "wb") as file:
        file.write(data)


def dumps(value, references=None):
    # type: (object, dict[int, object] | None) -> bytes
    out = io.BytesIO()
    pickler = pickle.Pickler(out, 2)
    pickler.persistent_id = lambda value: (references or {}).get(id(value))
    pickler.dump(value)
    return out.getvalue()


def write_numpy():
    # type: () -> None
    classic, modern = Classic(), Modern()
    classic.inner = modern.inner = GRID
    value = collections.OrderedDict(
        [
            ("plain", GRID),
            (b"gr\xc3\xb6\xc3\x9fe".decode("utf-8"), np.asfortranarray(GRID)),
            ("classic", classic),
            ("modern", modern),
            ("deque", collections.deque([GRID], 4)),
            ("by", {np.long(7): GRID}),
        ]
    )
    for protocol in range(3):
        write("python2_" + str(protocol) + ".pkl", pickle.dumps(value, protocol))
    np.save(os.path.join(HERE, "python2_dict.npy"), np.array({"a": GRID}))
    # Where C's `long` has 32 bits, as on Windows, a shape consists of Python's `long`.
    out = io.BytesIO()
    descr = [(b"x".decode(), "<f4")]
    header = {"descr": descr, "fortran_order": False, "shape": (np.long(2), np.long(3))}
    np.lib.format.write_array_header_1_0(out, header)
    write("python2_longs.npy", out.getvalue() + GRID.tobytes())


def stand_in(module, name):
    # type: (str, str) -> type
    made = type(name, (object,), {"__module__": module})
    setattr(sys.modules.setdefault(module, types.ModuleType(module)), name, made)
    sys.modules[module].__path__ = []
    return made


def write_early_containers():
    # type: () -> None
    storage_class, tensor_class = (
        stand_in("torch", "FloatStorage"),
        stand_in("torch", "FloatTensor"),
    )
    rebuild, storage, tensor = stand_in("torch._utils", "_rebuild_tensor"), object(), tensor_class()
    shape, strides = (np.long(2), np.long(3)), (np.long(3), np.long(1))
    tensor_class.__reduce__ = lambda _: (rebuild, (storage, 1, shape, strides))
    stand_in("torch.nn", "Module")
    parameter = stand_in("torch.nn.parameter", "Parameter")()
    type(parameter).__getstate__ = lambda _: (tensor, None, None, True, False)
    value = collections.OrderedDict([("w", tensor), ("p", parameter)])

    # In both, the tensor lies in a view that leaves out the storage's first element.
    reference = ("storage", storage_class, "11", "cpu", np.long(8), ("12", 1, 7))
    system = {"protocol_version": 1001, "little_endian": True, "type_sizes": {}}
    head = dumps(0x1950A86A20F9469CFC6C) + dumps(1001) + dumps(system)
    write("legacy.pth", head + dumps(value, {id(storage): reference}) + dumps(["11"]) + STORED)

    layout = struct.pack("<iiqqqqq", 2, -1, 2, 3, 3, 1, 1)
    members = [
        ("sys_info", dumps(system)),
        ("pickle", dumps(value, {id(tensor): "13"})),
        ("tensors", dumps(1) + dumps((13, 12, tensor_class)) + layout),
        (
            "storages",
            dumps(1) + dumps((11, "cpu", storage_class)) + STORED + dumps([(12, 11, 1, 7)]),
        ),
    ]
    with tarfile.open(os.path.join(HERE, "tar.pth"), "w", format=tarfile.PAX_FORMAT) as tar:
        for name, data in members:
            member = tarfile.TarInfo(name)
            # A fraction of a second gives each member an extended header, as PyTorch's have.
            member.size, member.mtime = len(data), 0.5
            tar.addfile(member, io.BytesIO(data))


def write_module():
    # type: () -> None
    import torch

    layer = torch.nn.Linear(3, 2, bias=False)
    layer.weight = torch.nn.Parameter(torch.from_numpy(GRID))
    # Without its source, which PyTorch would copy into the file.
    torch.serialization.inspect = None
    torch.save({"model": layer, "array": GRID}, os.path.join(HERE, "torch1.1.pt"))


def check():
    # type: () -> None
    import torch

    for name in ("legacy.pth", "tar.pth"):
        loaded = torch.load(os.path.join(HERE, name), weights_only=False)
        assert [tensor.tolist() for tensor in loaded.values()] == [GRID.tolist()] * 2, name


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    elif sys.version_info.major == 2:
        write_numpy()
        write_early_containers()
    else:
        write_module()
