"""The PyTorch side of docs/porting.md: python reference.py FILE"""

import sys
from functools import partial

import torch
from torch import Tensor, nn

WORDS, WIDTH = 50, 32


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.act = nn.GELU()
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.down(self.act(self.up(self.norm(x))))
        return x + residual


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(WIDTH, WORDS)
        nn.init.normal_(self.embed.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.embed(tokens)))
        return logits


def dump(model: nn.Module, tokens: Tensor, path: str) -> None:
    found = {f"param__{name}": w for name, w in model.state_dict().items()}
    found["tokens"] = tokens

    def keep(name: str, _module: nn.Module, _inputs: object, output: Tensor) -> None:
        found[name] = output.detach().clone()

    for name, module in model.named_modules():
        if not list(module.children()):
            module.register_forward_hook(partial(keep, name))
    model(tokens).square().mean().backward()
    grads = {f"grad__param__{name}": w.grad for name, w in model.named_parameters()}
    torch.save(found | grads, path)


if __name__ == "__main__":
    torch.manual_seed(0)
    net = Net()
    torch.save(net.state_dict(), f"{sys.argv[1]}/weights.pt")
    dump(net, torch.randint(WORDS, (4, 12)), f"{sys.argv[1]}/dump.pt")
