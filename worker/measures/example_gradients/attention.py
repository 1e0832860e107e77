"""torch's multi-head attention, spelt out so that its projections are linear layers with the batch first."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.worker.measures.example_gradients.layer_rules import NotLayerwise


def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    **separate_weights: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    """Takes and returns what `F.multi_head_attention_forward` does, so with the batch second."""
    has_further_keys = add_zero_attn or any(part is not None for part in (bias_k, bias_v, static_k, static_v))
    if query.ndim != 3 or has_further_keys or use_separate_proj_weight or (training and dropout_p):
        raise NotLayerwise("an attention layer gets no batch, or has an option without a rule")
    projected = _projections(query, key, value, in_proj_weight, in_proj_bias)
    queries, keys, values = (part.unflatten(2, (num_heads, -1)).transpose(1, 2) for part in projected)

    is_causal = is_causal and key_padding_mask is None and not need_weights  # else torch goes by the mask
    mask, shares = None, None
    if attn_mask is not None and not is_causal:
        mask = _as_term(attn_mask, query)
        mask = mask.unflatten(0, (-1, num_heads)) if mask.ndim == 3 else mask
    if key_padding_mask is not None:
        padding = _as_term(key_padding_mask, query)[:, None, None]
        mask = padding if mask is None else mask + padding

    if need_weights:
        scores = queries @ keys.mT / math.sqrt(queries.shape[-1])
        shares = (scores if mask is None else scores + mask).softmax(-1)
        mixed = shares @ values
        shares = shares.mean(1) if average_attn_weights else shares
    else:
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=is_causal)
    return F.linear(mixed.transpose(1, 2).flatten(2), out_proj_weight, out_proj_bias).transpose(0, 1), shares


def _projections(query: Tensor, key: Tensor, value: Tensor, weight: Tensor, bias: Tensor | None) -> list[Tensor]:
    """The three share one weight, which a rule needs to see once and whole. So all of it meets each distinct input."""
    if query is key and key is value:
        return list(F.linear(query.transpose(0, 1), weight, bias).chunk(3, dim=2))
    inputs = [query, key] if key is value else [query, key, value]
    outputs = F.linear(torch.cat(inputs).transpose(0, 1), weight, bias).split([len(part) for part in inputs], dim=1)
    return [output.chunk(3, dim=2)[third] for third, output in enumerate([outputs[0], outputs[1], outputs[-1]])]


def _as_term(mask: Tensor, like: Tensor) -> Tensor:
    return mask if mask.is_floating_point() else like.new_zeros(mask.shape).masked_fill(mask, -math.inf)
