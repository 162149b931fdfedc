"""The models of `xtask/bench` in PyTorch, with Burn's names for their parameters."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Classifier(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        channels = [] if name == "mlp" else [(1, 16), (16, 32)]
        has_norms = name == "bn_cnn"
        self.convs = nn.ModuleList(
            nn.Conv2d(i, o, 3, padding=int(has_norms), bias=not has_norms) for i, o in channels
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(o) for _, o in channels if has_norms)
        features, width = {"mlp": (784, 256), "cnn": (800, 128), "bn_cnn": (1568, 128)}[name]
        self.hidden, self.output = nn.Linear(features, width), nn.Linear(width, 10)
        self.dropout = nn.Dropout(0.2) if has_norms else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        for index, conv in enumerate(self.convs):
            if self.norms:
                x = functional.max_pool2d(self.norms[index](conv(x)), 2).relu()
            else:
                x = functional.max_pool2d(conv(x).relu(), 2)
        return self.output(self.dropout(self.hidden(x.flatten(1)).relu()))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.qkv, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.heads, self.dropout = heads, nn.Dropout(0.1)

    def forward(self, x: Tensor, is_seen: Tensor | None) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(
            q, k, v, is_seen, self.dropout.p, is_causal=is_seen is None
        )
        return self.output(y.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """Without a mask it is causal, and has its norms first."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.mha, self.dropout = Attention(width, heads), nn.Dropout(0.1)
        self.norm_1, self.norm_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.linear_inner = nn.Linear(width, 4 * width)
        self.linear_outer = nn.Linear(4 * width, width)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.linear_outer(functional.gelu(self.linear_inner(x))))

    def forward(self, x: Tensor, is_seen: Tensor | None) -> Tensor:
        if is_seen is None:
            x = x + self.dropout(self.mha(self.norm_2(x), None))
            return x + self.feed_forward(self.norm_1(x))
        x = self.norm_1(x + self.dropout(self.mha(x, is_seen)))
        return self.norm_2(x + self.feed_forward(x))


class Transformer(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        tokens, positions, classes, width, heads, layers = {
            "gpt": (4096, 128, 4096, 128, 4, 4),
            "bert": (30_522, 512, 2, 384, 12, 6),
        }[name]
        self.tokens, self.positions = nn.Embedding(tokens, width), nn.Embedding(positions, width)
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(layers))
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(0.1)
        self.pooler = nn.Linear(width, width) if name == "bert" else None
        self.head = nn.Linear(width, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions(torch.arange(tokens.shape[1]))
        is_seen = None if self.pooler is None else (tokens != 0)[:, None, None]
        x = self.dropout(x if self.pooler is None else self.norm(x))
        for layer in self.layers:
            x = layer(x, is_seen)
        if self.pooler is None:
            return self.head(self.norm(x)).flatten(0, 1)
        return self.head(self.dropout(self.pooler(x[:, 0]).tanh()))


def with_weights(name: str, burns: dict[str, Tensor]) -> nn.Module:
    """The model, with the parameters that Burn has saved."""
    model: nn.Module = Transformer(name) if name in ("gpt", "bert") else Classifier(name)
    renames = {"encoder.": "", "pwff.": "", ".gamma": ".weight", ".beta": ".bias"}
    saved = {}
    for path, tensor in burns.items():
        for old, new in renames.items():
            path = path.replace(old, new)
        saved[path] = tensor
    for path, parameter in model.named_parameters():
        names = ["query", "key", "value"] if "qkv" in path else ["qkv"]
        tensor = torch.cat([saved[path.replace("qkv", name)] for name in names], dim=-1)
        is_linear = isinstance(model.get_submodule(path.rpartition(".")[0]), nn.Linear)
        parameter.detach().copy_(tensor.t() if is_linear else tensor)
    return model
