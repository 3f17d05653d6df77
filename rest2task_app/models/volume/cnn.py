"""BrainVolCNN's network: a residual U-Net with batch normalisation."""

from monai.networks.blocks import UnetOutBlock, UnetResBlock, UnetrUpBlock
from torch import Tensor, nn

STAGES = 4
STEP = 2**STAGES


class ResidualUNet(nn.Module):
    def __init__(self, width: int, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = [width * 2**stage for stage in range(STAGES)]
        self.stem = nn.Sequential(
            nn.Conv3d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm3d(width), nn.ReLU()
        )
        self.down = nn.ModuleList(
            nn.Sequential(nn.MaxPool3d(2), UnetResBlock(3, w, 2 * w, 3, 1, "batch")) for w in widths
        )
        self.up = nn.ModuleList(
            UnetrUpBlock(3, 2 * w, w, 3, 2, "batch", res_block=True) for w in reversed(widths)
        )
        self.out = UnetOutBlock(3, width, outputs)

    def forward(self, volume: Tensor) -> Tensor:
        levels = [self.stem(volume)]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        volume = levels.pop()
        for stage in self.up:
            volume = stage(volume, levels.pop())
        result: Tensor = self.out(volume)
        return result
