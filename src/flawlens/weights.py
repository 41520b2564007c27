"""Where pretrained weights come from. This is the only place where flawlens may use the network."""

import logging
import os
from pathlib import Path

from flawlens.console import say
from flawlens.errors import UsageError

MOBILENET = "mobilenetv2_100.ra_in1k"
ENCODERS = {"pyramid": MOBILENET, "patch-cnn": MOBILENET, "patches": MOBILENET, "uxception": "legacy_xception.tf_in1k"}
"""The timm model on which each method that has a pretrained encoder is built."""

DINO = "dinov2_small"
"""What classifiers are built on."""

COCO = "retinanet_resnet50_coco"
RESNETS = {"resnet50": COCO, "resnet18": "resnet18.a1_in1k"}
"""The weights behind each backbone of `retinanet`."""

# RetinaNet's own COCO checkpoint is published as a pickle only. DETR's ResNet-50 was trained on COCO too.
REPOSITORIES = {COCO: "facebook/detr-resnet-50", DINO: "facebook/dinov2-small"}


def file_in(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"


def find_weights(name: str, folder: Path | None = None) -> Path:
    """The weights called `name`: from `folder` if one is given, else from the cache or a download."""
    if folder is not None:
        if not file_in(folder, name).is_file():
            raise UsageError(
                f"{file_in(folder, name)} is missing. Get it with `flawlens fetch-weights --method METHOD`."
            )
        return file_in(folder, name)

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub

    repository, file = REPOSITORIES.get(name, f"timm/{name}"), "model.safetensors"
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)
    say(f"Downloading the pretrained weights {repository} from huggingface.co. This happens once.")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # Without a network this fails at once, where the download would keep trying for half a minute.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, file), token=False)
        return Path(huggingface_hub.hf_hub_download(repository, file, token=False))
    except Exception as error:  # Its own errors, and those of whichever HTTP library it uses.
        raise UsageError(
            f"The pretrained weights {repository} could not be downloaded. Run `flawlens fetch-weights -o DIR` on a PC "
            "that is online, copy DIR here and add `--weights DIR`."
            + " A segmenter or detector can also train `--from-scratch`, with more time and labels."
            * (name != DINO)
        ) from error
