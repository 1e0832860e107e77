"""The patches of its input that a convolution multiplies by its kernel, in any number of dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


class Patches:
    """Takes the convolution's own arguments. Nothing is copied until they are `taken`."""

    def __init__(self, input: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any) -> None:
        kernel = weight.shape[2:]
        steps, gaps = _for_each_axis(stride, len(kernel)), _for_each_axis(dilation, len(kernel))
        reaches = [gap * (size - 1) for size, gap in zip(kernel, gaps, strict=True)]
        if padding == "same":
            sides = [(reach // 2, reach - reach // 2) for reach in reaches]
        else:
            sides = [(side, side) for side in _for_each_axis(0 if padding == "valid" else padding, len(kernel))]
        self.input, self.padding = input, [side for pair in reversed(sides) for side in pair]
        self.taps = list(map(_live_taps, input.shape[2:], reaches, steps, gaps, sides))

        # Number the padded input's pixels, and find the one that each tap meets at each position.
        shape = [len(input), *(size + sum(pair) for size, pair in zip(input.shape[2:], sides, strict=True))]
        pixels = torch.arange(math.prod(shape), device=input.device).view(shape)
        for axis, (reach, step, gap, taps) in enumerate(zip(reaches, steps, gaps, self.taps, strict=True), start=1):
            pixels = pixels.unfold(axis, reach + 1, step)[..., ::gap][..., taps]
        self.stretch = pixels.shape[-1] if gaps[-1] == 1 else 1  # pixels that lie together, and are copied at once
        self.starts = pixels[..., :: self.stretch]

    def taken(self) -> Tensor:
        """(patches × live taps, channels), in the order of the batch, the positions and the kernel."""
        pixels, channels = self.input.movedim(1, -1), self.input.shape[1]
        if any(self.padding):
            pixels = F.pad(pixels, [0, 0, *self.padding])
        stretches = pixels.contiguous().view(-1).unfold(0, self.stretch * channels, channels)
        return stretches.index_select(0, self.starts.flatten()).view(-1, channels)


def _for_each_axis(setting: int | Sequence[int], axes: int) -> list[int]:
    values = [setting] if isinstance(setting, int) else list(setting)
    return values * (axes // len(values))


def _live_taps(size: int, reach: int, step: int, gap: int, sides: tuple[int, int]) -> slice:
    """Those at a kernel's ends may only ever meet padding, as on a 1×1 image, and then have no gradient."""
    last_start = (size + sum(sides) - reach - 1) // step * step
    first = max(0, math.ceil((sides[0] - last_start) / gap))
    last = min(reach, sides[0] + size - 1) // gap
    return slice(first, last + 1) if first <= last else slice(None)
