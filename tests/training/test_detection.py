import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from specimens import spotted

from flawlens.datasets.dataset import boxes_around
from flawlens.datasets.splits import Fold, Piece
from flawlens.errors import UsageError
from flawlens.networks.detector import Proposals, boxes_at, cell_centres
from flawlens.scan import Scan
from flawlens.training.box_loss import anchor_loss, cell_loss
from flawlens.training.box_sampling import BoxSampler
from flawlens.training.box_suggestions import suggested_for_boxes
from flawlens.training.examples import Example, box_rows
from flawlens.training.export import export, measure_geometry
from flawlens.training.methods import build_network
from flawlens.training.plan import Plan
from flawlens.training.simulated import simulated_beside
from flawlens.training.survey import survey

CLASSES = ["background", "flaw"]
GEOMETRY_ONLY = dict.fromkeys(("brightness", "contrast", "blur", "noise", "erasing", "elastic"), 0)


def example_of(image, mask, *, margin=0, name="image"):
    boxes = box_rows(boxes_around(mask)) + np.float32([-margin, -margin, margin, margin, 0])
    return Example(name, mask, None, name, Scan(image), "", boxes)


def one_spot(shape=(200, 260), sides=(10, 24)):
    y, x = np.indices(shape) + 0.5
    mask = (np.hypot((y - 100) / sides[0], (x - 130) / sides[1]) < 0.5).astype(np.uint8)
    return (130 - 80.0 * mask + np.random.default_rng(0).normal(0, 2, shape)).astype(np.uint8), mask


def crops(example, **settings):
    plan = Plan(task="detect", crop=64, **settings)
    sampler = BoxSampler([example], [Piece(0, example.whole)], survey([example], CLASSES).normalisation, plan)
    rng = np.random.default_rng(0)
    for _ in range(15):
        for image, boxes, valid in zip(*sampler.batch(rng), strict=True):
            yield image[0], boxes[boxes[:, 4] > 0], valid


@pytest.mark.parametrize("size", [{}, {"scale": 2}, {"input_size": 400}], ids=str)
def test_a_box_follows_its_flaw_through_resizing_and_warping(size):
    compared = 0
    for image, boxes, _ in crops(example_of(*one_spot()), augmentation=GEOMETRY_ONLY | {"rotation": 90}, **size):
        if len(boxes) and 1 < boxes[0, :4].min() < boxes[0, :4].max() < 63:
            dark = np.argwhere(image < image.min() / 2)
            np.testing.assert_allclose(boxes[0, :4], [*dark.min(0), *(dark.max(0) + 1)], atol=2)
            compared += 1
    assert compared > 8


def test_every_flaw_in_a_crop_has_a_box_or_is_not_counted_also_when_transplanted():
    most = 0
    for image, boxes, valid in crops(
        example_of(*one_spot(sides=(8, 12)), margin=5), augmentation=GEOMETRY_ONLY, transplant=1
    ):
        most = max(most, len(boxes))
        for top, left, bottom, right in boxes[:, :4].round().astype(int):
            valid[top:bottom, left:right] = False
        assert not (valid & (image < -5)).any()
    assert most > 1


def test_simulated_flaws_never_come_from_what_is_held_out():
    examples = [example_of(*spotted(seed), name=str(seed)) for seed in range(2)]
    left, right = np.s_[0:96, 0:90], np.s_[0:96, 90:128]
    folds = [Fold([Piece(0, left)], [Piece(0, right)]), Fold([Piece(0, right), Piece(1, left)], [Piece(0, left)])]
    extended, with_more = simulated_beside(
        examples, folds, CLASSES, Plan(task="detect", simulate="radiograph", steps=4)
    )
    for before, after in zip(folds, with_more, strict=True):
        origins = [extended[piece.index].origin for piece in after.training[len(before.training) :]]
        assert origins
        assert all(origin in before.training for origin in origins)
        assert after.validation == before.validation


@pytest.mark.parametrize("loss", [cell_loss, anchor_loss])
def test_each_loss_leads_to_the_true_box_and_class_and_ignores_what_is_not_valid(loss):
    truth = torch.tensor([[[10.0, 14, 30, 40, 2, 1], [0, 0, 0, 0, 0, 0]]])
    valid = torch.ones(1, 64, 64, dtype=torch.bool)
    valid[:, 48:] = False
    cells = cell_centres(torch.zeros(1, 1, 8, 8), 8)
    priors = boxes_at(cells, torch.tensor(20.0))
    logits, shifts = torch.zeros(1, 64, 2, requires_grad=True), torch.zeros(1, 64, 4, requires_grad=True)
    optimizer = torch.optim.Adam([logits, shifts], 0.15)
    for _ in range(150):
        optimizer.zero_grad()
        loss(Proposals(logits, priors + shifts, priors), truth, valid, gamma=2).backward()
        optimizer.step()
    best, class_index = divmod(int(logits.argmax()), 2)
    assert class_index == 1
    torch.testing.assert_close((priors + shifts)[0, best], truth[0, 0, :4], atol=1, rtol=0)
    assert logits[0, 40:48].max() < -1
    assert not logits[0, 48:].any()


@pytest.mark.parametrize("loss", [cell_loss, anchor_loss])
def test_a_simulated_box_moves_proposals_but_never_resizes_them(loss):
    priors = boxes_at(cell_centres(torch.zeros(1, 1, 8, 8), 8), torch.tensor(20.0))
    boxes = priors[None].clone().requires_grad_()
    truth, valid = torch.tensor([[[10.0, 14, 27, 40, 1, 0]]]), torch.ones(1, 64, 64, dtype=torch.bool)
    loss(Proposals(torch.zeros(1, 64, 1), boxes, priors), truth, valid, gamma=2).backward()
    assert boxes.grad.any()
    torch.testing.assert_close(boxes.grad[..., :2], boxes.grad[..., 2:])


@pytest.mark.parametrize(
    "settings",
    [{"local_contrast": True, "views": 4, "context": 1}, {"method": "retinanet", "backbone": "resnet18"}],
    ids=["pyramid", "retinanet"],
)
def test_an_exported_detector_equals_the_trained_one_at_another_size(settings):
    network = build_network(Plan(task="detect", pretrained=False, **settings), channels=1, class_count=3).eval()
    image = torch.randn(1, 1, 256, 128)
    expected = network.publish(image).detach()
    np.testing.assert_allclose(export([network], channels=1).predictor(image.numpy()), expected, atol=1e-2, rtol=1e-3)
    assert measure_geometry(network, 1).halo > 100


def test_mirrored_views_make_the_boxes_mirror_with_the_image():
    network = build_network(Plan(task="detect", views=4), channels=1, class_count=2).eval()
    torch.nn.init.normal_(network.head.weight)
    image = torch.randn(1, 1, 64, 128)
    plain, mirrored = (network(each).boxes.view(8, 16, 4) for each in (image, image.flip(3)))
    torch.testing.assert_close(128 - mirrored.flip(1)[..., [3, 1]], plain[..., [1, 3]], atol=1e-2, rtol=1e-3)


def test_retinanet_takes_torchvisions_weights_but_not_its_classes(tmp_path):
    published = torchvision.models.detection.retinanet_resnet50_fpn(weights=None, weights_backbone=None)
    safetensors.torch.save_file(published.state_dict(), file := tmp_path / "coco.safetensors")
    network = build_network(Plan(task="detect", method="retinanet"), channels=1, class_count=2, weights=file)
    for own, theirs in ((network.encoder, published.backbone.body), (network.pyramid, published.backbone.fpn)):
        torch.testing.assert_close(next(own.parameters()), next(theirs.parameters()))
    torch.testing.assert_close(next(network.head.parameters()), next(published.head.parameters()))
    with pytest.raises(UsageError, match="does not hold"):
        build_network(
            Plan(task="detect", method="retinanet", backbone="resnet18"), channels=1, class_count=2, weights=file
        )


def suggested(shape, sides, **wishes):
    examples = [example_of(*one_spot(shape, sides))]
    return suggested_for_boxes(survey(examples, CLASSES), examples, Plan(task="detect", **wishes))


def test_small_flaws_keep_their_resolution_in_any_image_and_large_ones_need_not():
    assert suggested((2000, 2000), (10, 14))["scale"] == 1
    assert suggested((2000, 2000), (90, 120))["scale"] == 4
    assert suggested((200, 260), (90, 120))["scale"] == 1


def test_anchors_follow_the_boxes_as_the_network_sees_them():
    anchors = suggested((200, 260), (10, 40), method="retinanet", input_size=520)["anchors"]
    assert anchors["size"] == pytest.approx(40, abs=1)
    assert anchors["ratios"] == [4]
