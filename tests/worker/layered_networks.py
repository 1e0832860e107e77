"""Tiny networks that use their layers in every way that users do. Each takes 2 × 6 × 6 images, and gives 3 logits."""

from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures import TrainedRun
from tests.worker.own_networks import built
from tests.worker.samples import CPU


def images(shape=(2, 6, 6), count=9):
    draws = torch.Generator().manual_seed(0)
    return Examples(torch.randn(count, *shape, generator=draws), torch.randint(3, (count,), generator=draws))


def run_of(make, examples, device=CPU):
    return TrainedRun(lambda moment: built(make).to(device), examples.placed_on(device))


class Around(nn.Module):
    """`middle(self, h)` between two layers; h is (batch, 4, 6, 6). `parts` are functions that make attributes."""

    def __init__(self, middle, features=144, **parts):
        super().__init__()
        self.last, self.middle = nn.Linear(features, 3), middle  # the weights' order is not that of their use
        for name, make in parts.items():
            setattr(self, name, make())
        self.first = nn.Conv2d(2, 4, 3, padding=1)

    def forward(self, images):
        return self.last(self.middle(self, self.first(images)).tanh().flatten(1))


def around(middle=lambda net, h: h, features=144, **parts):
    return lambda: Around(middle, features, **parts)


def layer(make, features=144, middle=lambda net, h: net.layer(h)):
    return around(middle, features, layer=make)


def conv(features, *arguments, **named):
    return layer(lambda: nn.Conv2d(4, 4, *arguments, **named), features)


def linear(middle):
    return layer(lambda: nn.Linear(6, 6), middle=middle)


def weight(shape, middle):
    return around(middle, weight=lambda: nn.Parameter(torch.randn(shape)))


def shaken(norm):
    """With other weights and statistics than ones and zeros."""
    for tensor in norm.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    return norm


def changed(change, middle=lambda net, h: net.layer(h)):
    def make():
        made = nn.Linear(6, 6)
        change(made)
        return made

    return layer(make, middle=middle)


def embedding(**named):
    def middle(net, h):
        return h + net.layer(h.flatten(2).argmax(2) % 3).view(-1, 4, 6, 6)  # tokens repeat

    return layer(lambda: nn.Embedding(5, 36, **named), middle=middle)


def with_positions(net, h):
    return h.flatten(2) + net.layer(torch.arange(4, device=h.device)[None])


def residual_in_place(net, h):
    out = net.layer(h)
    out += h
    return out.relu_()


def input_changed_later(net, h):
    """A backward pass allows it, since the layer has made its own copy."""
    out = net.layer(h.transpose(2, 3))
    h += 1
    return out + h


def time_first(net, h):
    return net.layer(h.transpose(0, 1)).transpose(0, 1)


def folded_time_first(net, h):
    return net.layer(h.transpose(0, 1).reshape(-1, 6)).view(4, -1, 6, 6).transpose(0, 1)


def in_sorted_order(net, h):
    order = h.flatten(1).sum(1).argsort()
    return net.layer(h[order])[order.argsort()]


def tied():
    layers = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6))
    layers[2].weight = layers[0].weight
    return layers


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x.sin())


class Centred(nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight - self.weight.mean(), self.bias)


class Rounding(torch.autograd.Function):
    """Passes the gradient straight through."""

    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.round())
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(lambda _, gradient: gradient)


class Squeezing(Around):
    def forward(self, images):
        return super().forward(images).squeeze()


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.query, self.key, self.value = nn.LayerNorm(36), *(nn.Linear(36, 36) for _ in range(3))

    def forward(self, h):
        """The key's bias has a gradient of zero, and gets only rounding."""
        x = self.norm(h.flatten(2))
        return (self.query(x) @ self.key(x).mT / 6).softmax(-1) @ self.value(x)


def attending(call, batch_first=True, **options):
    """`call(attention, x)`, where x is 4 tokens of 36 numbers."""

    def make():
        made = nn.MultiheadAttention(36, 2, batch_first=batch_first, **options)
        if made.in_proj_bias is not None:
            nn.init.normal_(made.in_proj_bias, std=0.3)
        return made

    return layer(make, middle=lambda net, h: call(net.layer, h.flatten(2)))


def later(x):
    return torch.ones(4, 4, dtype=torch.bool, device=x.device).triu(1)


def masked(attend, x, **options):
    """Each example has its own padding, and its own term for each head."""
    padding = x[..., 0].where(x[..., 0] < x[..., 0].amax(1, keepdim=True), -torch.inf).detach()
    terms = x[..., :8].detach().reshape(-1, 4, 4)
    return attend(x, x, x, key_padding_mask=padding, attn_mask=terms, **options)[0]


def with_its_shares(attend, x):
    mixed, shares = attend(x, x, x, attn_mask=later(x))
    return mixed + shares @ x


LAYERWISE = {
    "biases": around(),
    "no bias": conv(64, 3, bias=False),
    "stride, padding and dilation": conv(4 * 3 * 2, (3, 2), stride=(2, 3), padding=(2, 1), dilation=(2, 3)),
    "same padding, even kernel": conv(144, (2, 4), padding="same"),
    "valid padding": conv(64, 3, padding="valid"),
    "reflected padding": conv(144, 3, padding=1, padding_mode="reflect"),
    "groups": conv(64, 3, groups=2),
    "depthwise": layer(lambda: nn.Conv2d(4, 8, 3, groups=4), 128),
    "large kernel, few positions": layer(lambda: nn.Conv2d(4, 5300, 5), 10600, lambda n, h: n.layer(h[:, :, 1:])),
    "Conv1d": layer(lambda: nn.Conv1d(4, 2, 3, 2, 1), 36, lambda net, h: net.layer(h.flatten(2))),
    "Conv3d": layer(lambda: nn.Conv3d(1, 2, 3), 64, lambda net, h: net.layer(h[:, None])),
    "linear, many rows": linear(lambda net, h: net.layer(h)),
    "linear, few rows": layer(lambda: nn.Linear(36, 36), middle=lambda net, h: net.layer(h.flatten(2))),
    "attention": layer(Attention),
    "MultiheadAttention": attending(lambda attend, x: attend(x, x, x)[0]),
    "attention, time first": attending(lambda attend, x: attend(*[x.transpose(0, 1)] * 3)[0].transpose(0, 1), False),
    "attention of the last token": attending(lambda attend, x: x + attend(x[:, -1:], x, x)[0], bias=False),
    "attention with three inputs": attending(lambda attend, x: attend(x, x[:, 1:].sin(), x[:, :3])[0]),
    "attention, masked": attending(masked),
    "attention, masked and fused": attending(lambda attend, x: masked(attend, x, need_weights=False)),
    "attention, causal": attending(lambda a, x: a(x, x, x, attn_mask=later(x), is_causal=True, need_weights=False)[0]),
    "attention and its shares": attending(with_its_shares),
    "TransformerEncoderLayer": layer(
        lambda: nn.TransformerEncoderLayer(36, 2, 8, batch_first=True), middle=lambda n, h: n.layer(h.flatten(2))
    ),
    "taps that meet only padding": conv(4 * 6, (5, 3), stride=(7, 1), padding=(3, 1), dilation=(2, 1)),
    "one pixel": layer(lambda: nn.Conv2d(4, 6, 3, padding=1, groups=2), 6, lambda n, h: n.layer(h[:, :, :1, :1])),
    "batch norm": layer(lambda: shaken(nn.BatchNorm2d(4, eps=0.3))),
    "batch norm, flat": layer(lambda: shaken(nn.BatchNorm1d(144)), middle=lambda net, h: net.layer(h.flatten(1))),
    "layer norm": layer(lambda: shaken(nn.LayerNorm((6, 6), eps=0.3))),
    "group norm": layer(lambda: shaken(nn.GroupNorm(2, 4, eps=0.3))),
    "embedding": embedding(),
    "embedding with padding": embedding(padding_idx=1),
    "embedding of positions": layer(lambda: nn.Embedding(5, 36), middle=with_positions),
    "a factor": weight((), lambda net, h: h + net.weight * h.sin()),
    "a factor a channel": weight((4, 1, 1), lambda net, h: h * net.weight),
    "a term": weight((1, 4, 6, 6), lambda net, h: torch.add(h, net.weight, alpha=2)),
    "functional": weight((6, 6), lambda net, h: F.linear(h, weight=net.weight)),
    "in-place ReLU": around(lambda net, h: h.relu_()),
    "in place on a view": linear(lambda net, h: net.layer(h.contiguous()).mul_(3).add_(1)),
    "in place on few rows": layer(lambda: nn.Linear(144, 144), middle=lambda n, h: n.layer(h.flatten(1)).add_(1)),
    "+= on an output": layer(lambda: nn.Conv2d(4, 4, 1), middle=residual_in_place),
    "keyword call": linear(lambda net, h: net.layer(input=h)),
    "folded batch": linear(lambda net, h: net.layer(h.reshape(-1, 6)).view(h.shape)),
    "subclass": layer(lambda: Doubling(6, 6)),
    "forward hook": changed(lambda made: made.register_forward_hook(lambda _, a, z: z.sin() + a[0])),
    "hook before": changed(lambda made: made.register_forward_pre_hook(lambda _, a: a[0].sin())),
    "frozen weight": changed(lambda made: made.weight.requires_grad_(False)),
    "frozen bias": changed(lambda made: made.bias.requires_grad_(False)),
    "frozen layer without a rule": layer(lambda: nn.PReLU().requires_grad_(False)),
    "never called": linear(lambda net, h: h),
    "called for nothing": linear(lambda net, h: (net.layer(h), h)[1]),
    "again without a gradient": linear(lambda net, h: net.layer(h) + net.layer(h.sin()).detach()),
    "own backward": around(lambda net, h: Rounding.apply(h)),
    "paired lone examples": lambda: Squeezing(lambda net, h: h),
}
GENERAL = {
    "no rule": layer(nn.PReLU),
    "called twice": linear(lambda net, h: net.layer(net.layer(h).tanh())),
    "tied": layer(tied),
    "also used directly": linear(lambda net, h: net.layer(h) + 1e-3 * h @ net.layer.weight),
    "its own input": weight((6, 6), lambda net, h: h + F.linear(net.weight, net.weight)),
    "attention with learnt keys": attending(lambda attend, x: attend(x, x, x)[0], add_bias_kv=True),
    "attention with a zero key": attending(lambda attend, x: attend(x, x, x)[0], add_zero_attn=True),
    "subclass that changes its weight": layer(lambda: Centred(6, 6)),
    "weight norm": changed(parametrizations.weight_norm),
    "pruned": changed(lambda made: prune.l1_unstructured(made, "weight", 0.5)),
    "input changed later": linear(input_changed_later),
    "time first": linear(time_first),
    "time first and folded": linear(folded_time_first),
    "small, time first and folded": linear(lambda net, h: h + 1e-4 * folded_time_first(net, h)),
    "sorted": linear(in_sorted_order),
    "one input for all": linear(lambda net, h: h + net.layer(h.new_ones(6, 6))),
    "positions, repeated": layer(
        lambda: nn.Embedding(5, 36),
        middle=lambda n, h: h.flatten(2) + with_positions(n, h[:1] * 0).repeat(len(h), 1, 1),
    ),
    "embedding by frequency": embedding(scale_grad_by_freq=True),
    "no gradient": linear(lambda net, h: h + net.layer(h).detach()),
    "checkpoint": linear(lambda net, h: checkpoint(net.layer, h, use_reentrant=False)),
    "reentrant checkpoint": linear(lambda net, h: checkpoint(net.layer, h, use_reentrant=True)),
}


class Tagger(nn.Module):
    """Takes keywords, and returns `.logits` for each token."""

    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(7, 4), nn.Linear(4, 3)

    def forward(self, tokens, mask):
        return SimpleNamespace(logits=self.head(self.table(tokens).cumsum(1) * mask[..., None]))
