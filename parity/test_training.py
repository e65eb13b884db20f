"""The same weights, images and sampled indices give the same losses, gradients and updates."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
import torch

from model import bundled
from model.imaging import images
from model.network.detector import Detector
from model.network.rpn import propose
from model.presets import PRESETS
from parity import reference
from training.conversion import torchvision_state
from training.engine.optimizer import Optimizer
from training.inputs.pipeline import Truth
from training.methods.classic import RECIPES
from training.methods.classic.losses import classic_losses

SIZES = [(150, 180), (120, 160)]
BOXES = [[[20, 10, 110, 140], [100, 90, 170, 145], [130, 5, 160, 60]], [[8, 30, 60, 100], [70, 12, 150, 90]]]
LABELS = [[1, 2, 3], [3, 1]]
PROPOSALS, REGIONS = 200, 64
LOSSES = ["loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg"]


class Twins:
    def __init__(self, preset, trunk):
        self.preset, self.recipe = preset, RECIPES[preset]
        self.sampling = replace(self.recipe.sampling, regions=REGIONS, proposals=PROPOSALS)
        self.theirs = reference.build(
            preset, trunk, 3, rpn_post_nms_top_n_train=PROPOSALS, box_batch_size_per_image=REGIONS
        )
        self.theirs.transform.resize = lambda image, target: (image, target)
        self.parameters = reference.train_mode(self.theirs, ["conv1", "layer1"])
        self.ours = Detector(PRESETS[preset].config, 3)
        self.ours.load(self.in_our_layout(self.theirs.state_dict()))
        self.ours.backbone.train_from(self.recipe.trunk_from)
        self.optimizer = Optimizer(self.ours.trainable_weights, self.recipe)

        photo = images.decode(bundled.PHOTO.read_bytes()).pixels
        self.pictures = [np.array(photo.rotate(90 * n).resize(size[::-1])) for n, size in enumerate(SIZES)]
        self._our_pass = tf.function(self._our_pass, autograph=False)

    def in_our_layout(self, tensors):
        arrays = {name: value.detach().numpy() for name, value in tensors.items()}
        return torchvision_state.to_state(arrays, self.preset, self.ours.weight_shapes(), 1e-5)

    def _our_pass(self, noise):
        pixels = np.stack([np.pad(p, [(0, 160 - len(p)), (0, 192 - p.shape[1]), (0, 0)]) for p in self.pictures])
        truth = Truth(tf.ragged.constant(BOXES, tf.float32).to_tensor(), tf.ragged.constant(LABELS).to_tensor())
        truth = Truth(tf.ensure_shape(truth.boxes, [2, 3, 4]), tf.ensure_shape(truth.labels, [2, 3]))
        sizes = tf.constant(SIZES)
        with tf.GradientTape() as tape:
            maps = self.ours.backbone(tf.constant(pixels), sizes)
            each = classic_losses(
                self.ours.heads,
                maps,
                sizes,
                truth,
                lambda n, count: noise[n, :, :count],
                replace(self.recipe, sampling=self.sampling),
            )
            losses = tf.reduce_mean(tf.stack(list(each.values())), 1)
        wide = replace(self.ours.config.rpn, candidates=self.sampling.candidates, proposals=PROPOSALS)
        proposals = propose(self.ours.heads.rpn(self.ours.heads.neck(maps).levels), sizes, wide).boxes
        return losses, tape.gradient(losses, self.optimizer.slots["weights"]), proposals

    def run(self, seed):
        """Both passes. torchvision's head is handed our proposals, so that an index names the same region in both."""
        noise = np.random.default_rng(seed).random((2, 2, 10_000), np.float32)
        losses, gradients, proposals = self._our_pass(noise)

        model = self.theirs
        model.rpn.fg_bg_sampler = sampler(noise[0], 256, 128)
        model.roi_heads.fg_bg_sampler = sampler(noise[1], REGIONS, REGIONS // 4)
        targets = [
            {"boxes": torch.tensor(boxes).float(), "labels": torch.tensor(labels)}
            for boxes, labels in zip(BOXES, LABELS, strict=True)
        ]
        batch, targets = model.transform([reference.as_input(picture) for picture in self.pictures], targets)
        maps = model.backbone(batch.tensors)
        own, parts = model.rpn(batch, maps, targets)
        parts |= model.roi_heads(maps, list(torch.tensor(proposals.numpy())), batch.image_sizes, targets)[1]
        model.zero_grad()
        sum(parts.values()).backward()
        self.proposal_gap = torch.cdist(torch.stack(own), torch.tensor(proposals.numpy()), p=np.inf).amin(2).max()
        return losses.numpy(), np.array([parts[name].item() for name in LOSSES]), gradients


def sampler(noise, count, most_positive):
    """In place of torchvision's random choice: the candidates with the highest noise."""

    def choose(all_labels):
        masks = [], []
        for labels, keys in zip(all_labels, noise, strict=True):
            order = torch.tensor(np.argsort(-keys[: len(labels)], kind="stable"))
            positives = order[labels[order] >= 1][:most_positive]
            negatives = order[labels[order] == 0][: count - len(positives)]
            for chosen, found in zip((positives, negatives), masks, strict=True):
                found.append(torch.zeros(len(labels), dtype=torch.bool).index_fill(0, chosen, True))
        return masks

    return choose


@pytest.fixture(scope="module", params=list(reference.BUILDERS))
def twins(request, trunk):
    return Twins(request.param, trunk)


def test_proposals_losses_and_every_gradient(twins):
    ours, theirs, gradients = twins.run(0)
    trained = {name: value.grad for name, value in twins.theirs.named_parameters() if value.requires_grad}
    expected = twins.in_our_layout(twins.theirs.state_dict() | trained)
    errors = {
        name: np.linalg.norm(gradient - expected[name]) / np.linalg.norm(expected[name])
        for name, gradient in zip(twins.optimizer.names, gradients, strict=True)
    }
    print(f"proposals {twins.proposal_gap:.1e} px, losses {np.abs(ours / theirs - 1).max():.1e},", end=" ")
    print(f"worst of {len(errors)} gradients {max(errors.values()):.1e}")
    assert twins.proposal_gap < 0.01
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert len(errors) == len(trained)
    assert max(errors.values()) < 1e-3


def test_twenty_sgd_steps(twins):
    rate = twins.recipe.learning_rate
    sgd = torch.optim.SGD(twins.parameters, rate, momentum=0.9, weight_decay=twins.recipe.weight_decay)
    history = []
    for step in range(20):
        *losses, gradients = twins.run(step)
        twins.optimizer.apply(gradients, tf.constant(step), tf.constant(rate))
        sgd.step()
        history.append(losses)
    ours, theirs = np.swapaxes(history, 0, 1)
    print(f"total {theirs[0].sum():.3f} -> {theirs[-1].sum():.3f}; worst loss {np.abs(ours / theirs - 1).max():.1e}")
    # The steps must matter. The total would not show that: the box loss rises as more proposals reach the objects.
    classifier = theirs[:, LOSSES.index("loss_classifier")]
    assert classifier[-1] < 0.7 * classifier[0]
    np.testing.assert_allclose(ours, theirs, rtol=0.01)
