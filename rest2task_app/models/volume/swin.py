"""SwiFUN's network: MONAI's SwinUNETR, with attention in one fused kernel."""

from typing import Any

from monai.networks.nets import SwinUNETR
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from rest2task_app.models.volume.options import SwifunOptions

STEP = 32
NORMS = {"instance": "instance", "group": ("group", {"num_groups": 4})}


def plain_swin(options: SwifunOptions, inputs: int, outputs: int) -> Any:
    """Build MONAI's SwinUNETR with some numbers of input and output channels."""
    size: dict[str, Any] = {"depths": (options.depth,) * 4, "window_size": options.attention_window}
    size |= {"feature_size": options.width, "norm_name": NORMS[options.norm]}
    dropout = dict.fromkeys(("drop_rate", "attn_drop_rate", "dropout_path_rate"), options.dropout)
    return SwinUNETR(inputs, outputs, **size, **dropout)


def fused(network: Any) -> Any:
    """Give each block of a network the fused attention, in place."""
    for block in [module for module in network.modules() if hasattr(module, "attn")]:
        block.attn = FusedAttention(block.attn)
    return network


class FusedAttention(nn.Module):
    """MONAI's window attention on its own weights. MONAI fuses it only outside training."""

    positions: Tensor

    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.heads, self.dropout = plain.num_heads, plain.attn_drop.p
        self.qkv, self.proj, self.proj_drop = plain.qkv, plain.proj, plain.proj_drop
        self.relative_position_bias_table = plain.relative_position_bias_table
        self.register_buffer("positions", plain.relative_position_index, persistent=False)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """`x` is (samples x windows) x tokens x channels, and `mask` windows x tokens x tokens."""
        count, tokens, _ = x.shape
        parts = self.qkv(x).view(count, tokens, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        bias = self.relative_position_bias_table[self.positions[:tokens, :tokens]]
        bias = bias.permute(2, 0, 1).to(parts.dtype).contiguous()
        if mask is not None:
            # With the windows counted as heads, all samples share one bias.
            bias = (bias + mask[:, None].to(parts.dtype)).flatten(0, 1)
            parts = parts.reshape(3, -1, len(bias), *parts.shape[-2:])
        query, key, value = parts.unbind()
        mixed = scaled_dot_product_attention(
            query, key, value, bias[None], self.dropout * self.training
        )
        mixed = mixed.reshape(count, self.heads, tokens, -1).transpose(1, 2).flatten(2)
        result: Tensor = self.proj_drop(self.proj(mixed))
        return result
