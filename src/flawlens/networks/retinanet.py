"""RetinaNet (Lin et al., arXiv:1708.02002) from torchvision's parts, so that its published weights fit."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import safetensors.torch
import torch
import torchvision
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from flawlens.errors import UsageError
from flawlens.networks.detector import (
    LARGEST_LOG_SIZE,
    Detector,
    Proposals,
    boxes_at,
    cell_centres,
    centres_of,
    sides_of,
)

WIDTH = 256
CELLS = (8, 16, 32, 64, 128)
"""The strides of P3 to P7."""

OWN_PREFIXES = {
    "model.backbone.conv_encoder.model.": "encoder.",  # DETR, trained on COCO
    "backbone.body.": "encoder.",  # torchvision's RetinaNet
    "backbone.fpn.": "pyramid.",
    "head.": "head.",
    "": "encoder.",  # a plain ResNet
}


class RetinaNet(Detector):
    """Each cell of P3 has an anchor per ratio (width over height) and scale; the smallest has the side `anchor_size`.

    The scales divide an octave evenly, and each level's anchors are twice as large as those of the level before.
    """

    stride = CELLS[-1]

    def __init__(
        self,
        *,
        class_count: int,
        backbone: str,
        pretrained: bool,
        weights: Path | None,
        anchor_size: float,
        ratios: Sequence[float],
        scales: int,
    ) -> None:
        super().__init__()
        # Batches of a few crops would spoil the statistics that pretraining left.
        resnet = torchvision.models.get_model(backbone, norm_layer=FrozenBatchNorm2d if pretrained else None)
        self.encoder = IntermediateLayerGetter(resnet, {name: name for name in ("layer2", "layer3", "layer4")})
        for early in (resnet.conv1, resnet.layer1):
            early.requires_grad_(not pretrained)
        widths = [resnet.fc.in_features // divisor for divisor in (4, 2, 1)]
        self.pyramid = FeaturePyramidNetwork(widths, WIDTH, LastLevelP6P7(WIDTH, WIDTH))
        self.head = RetinaNetHead(WIDTH, len(ratios) * scales, class_count - 1)
        shapes = [
            [anchor_size * 2 ** (step / scales) * ratio**power for power in (-0.5, 0.5)]
            for ratio, step in product(ratios, range(scales))
        ]
        self.register_buffer("shapes", torch.tensor(shapes), persistent=False)
        if weights:
            self._load(weights)

    def forward(self, image: torch.Tensor) -> Proposals:
        levels = list(self.pyramid(self.encoder(image.expand(-1, 3, -1, -1))).values())
        anchors = torch.cat([
            boxes_at(cell_centres(level, cell)[:, None], self.get_buffer("shapes") * (cell / CELLS[0])).flatten(0, 1)
            for level, cell in zip(levels, CELLS, strict=True)
        ])  # fmt: skip
        outputs = self.head(levels)
        steps, sides = outputs["bbox_regression"], sides_of(anchors)
        growth = steps[..., 2:].clamp(max=LARGEST_LOG_SIZE).exp()
        boxes = boxes_at(centres_of(anchors) + steps[..., :2] * sides, growth * sides)
        return Proposals(outputs["cls_logits"], boxes, anchors)

    def _load(self, weights: Path) -> None:
        """Take every tensor that fits, but not the last layers, which stand for other anchors and classes."""
        refusal = UsageError(f"{weights} does not hold this ResNet's weights. Run `flawlens fetch-weights` again.")
        try:
            stored = safetensors.torch.load_file(weights)
        except safetensors.SafetensorError as error:
            raise refusal from error
        own, fitting = self.state_dict(), {}
        for stored_name, tensor in stored.items():
            prefix = next(filter(stored_name.startswith, OWN_PREFIXES))
            name = OWN_PREFIXES[prefix] + stored_name.removeprefix(prefix)
            if (
                name in own
                and own[name].shape == tensor.shape
                and name.split(".")[-2] not in ("cls_logits", "bbox_reg")
            ):
                fitting[name] = tensor
        if any(name.startswith("encoder.") for name in own.keys() - fitting.keys()):
            raise refusal
        self.load_state_dict(own | fitting)
