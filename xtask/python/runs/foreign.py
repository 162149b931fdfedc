"""Has `firebox runs` read what PyTorch's SummaryWriter and Lightning have logged.

Usage: foreign.py FIREBOX WORK
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
from checks import expect
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter


def extremes(*values: float) -> dict[str, float]:
    return {"last": values[-1], "min": min(values), "max": max(values)}


def write_events(folder: Path) -> None:
    """A run that crashes after step 5, and goes on from step 3."""
    with SummaryWriter(folder) as writer:
        for step, loss in enumerate([4.0, 3.0, 2.0, 99.0, -99.0], start=1):
            writer.add_scalar("loss", loss, step)
        writer.add_scalar("tensor", 0.25, 1, new_style=True)
        writer.add_scalar("double", 0.1, 1, new_style=True, double_precision=True)
        writer.add_text("note", "hello", 1)
        writer.add_histogram("weights", torch.arange(9.0), 1)
    with SummaryWriter(folder, purge_step=4) as writer:
        writer.add_scalar("loss", 2.5, 4)
        writer.add_hparams({"rate": 0.01, "width": 8, "name": "a", "wide": True}, {"score": 0.5})


class Model(LightningModule):
    def __init__(self, rate: float, widths: tuple[int, int]) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        self.log("train_loss", 1 / (self.global_step + 1))
        return (self.weight * batch).sum()

    def validation_step(self, batch: torch.Tensor) -> None:
        self.log("val_acc", [0.25, 0.75, 0.5][self.current_epoch], batch_size=len(batch))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def train_with_lightning(folder: Path) -> None:
    loggers = [CSVLogger(folder, name="csv"), TensorBoardLogger(folder, name="tb")]
    quietly = {"enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(max_epochs=3, logger=loggers, log_every_n_steps=2, **quietly)
    trainer.fit(Model(1e-5, (64, 32)), DataLoader(torch.ones(4)), DataLoader(torch.ones(1)))


def main(firebox: str, folder: Path) -> None:
    write_events(folder / "pytorch")
    train_with_lightning(folder / "lightning")
    listing = subprocess.check_output([firebox, "runs", folder, "--json"])
    runs = {run["name"]: run for run in json.loads(listing)["runs"]}
    expect(
        "the runs",
        {name: run["warnings"] for name, run in runs.items()},
        {"lightning": [], "pytorch": []},
    )

    alone = {"tensor": extremes(0.25), "double": extremes(0.1), "score": extremes(0.5)}
    expect("the events", runs["pytorch"]["metrics"], {"loss": extremes(4, 3, 2, 2.5), **alone})
    expect(
        "their hyper-parameters",
        runs["pytorch"]["hparams"],
        {"rate": 0.01, "width": 8, "name": "a", "wide": True},
    )
    metrics = runs["lightning"]["metrics"]
    expect("Lightning's loss", metrics["train_loss"], extremes(0.5, torch.tensor(1 / 12).item()))
    expect("Lightning's accuracy", metrics["val_acc"], extremes(0.25, 0.75, 0.5))
    expect("its hyper-parameters", runs["lightning"]["hparams"], {"rate": 1e-5, "widths": [64, 32]})
    print("ok: the event files of PyTorch, and the logs of Lightning")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]) / "foreign")
