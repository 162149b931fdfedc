"""Write the files in this folder with the real PyTorch and NumPy: `python make.py`."""

import collections
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent
GRID = torch.arange(6.0).reshape(2, 3)


class Trap:
    """Makes a folder when a pickle of it is really loaded."""

    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, ("firebox-ran-a-pickle",)


def checkpoint() -> dict[str, Any]:
    """Every kind of container, with views that share one storage."""
    model = nn.Sequential(collections.OrderedDict(value=nn.Linear(3, 2, bias=False)))
    model.load_state_dict({"value.weight": GRID})
    annotated = GRID.clone()
    annotated.note = "a tensor with an attribute is pickled differently"  # type: ignore[attr-defined]
    return {
        "model": model.state_dict(),
        "value": GRID.T,
        "epoch": 3,
        "complex": torch.ones(2, dtype=torch.complex64),
        "state": collections.defaultdict(list, {0: [GRID[1, 1:], (nn.Parameter(GRID),)]}),
        "annotated": annotated,
        "float8": GRID.to(torch.float8_e4m3fn),
        "trap": Trap(),
    }


def main() -> None:
    torch.save(checkpoint(), HERE / "checkpoint.pt")
    torch.save(checkpoint(), HERE / "protocol1.pt", pickle_protocol=1)
    torch.save(
        checkpoint(), HERE / "legacy5.pt", pickle_protocol=5, _use_new_zipfile_serialization=False
    )
    meta = {"name": "hidden", "step": 4, "rank": 1, "dump_index": 9, "layer": 2, "world_size": 2}
    torch.save({"value": GRID, "meta": meta}, HERE / "wrapped.pt")
    torch.save(GRID, HERE / "bare.pt")
    torch.save({"dict": 1}, HERE / "no_tensor.pt")
    torch.save(GRID.to_sparse(), HERE / "sparse.pt")
    torch.save(torch.ones(1).expand(1 << 20, 1 << 20), HERE / "expanded.pt")
    np.save(HERE / "fortran.npy", np.asfortranarray(GRID.numpy().astype(">f8")))
    np.savez_compressed(HERE / "arrays.npz", second=GRID.numpy(), first=np.arange(3))


if __name__ == "__main__":
    main()
