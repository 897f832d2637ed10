from itertools import count

import numpy as np
import psutil
import pytest

from mapmend.models.training.augmentation import Augmentation
from mapmend.models.training.sampler import Sampler


def test_a_batch_depends_on_its_seed_alone_and_keeps_image_and_target_together(sampler):
    image, target, weight = sampler.batch(1, 2)
    assert not np.array_equal(sampler.batch(1, 3)[0], image)
    assert np.array_equal(sampler.batch(1, 2)[0], image)
    assert np.array_equal(image[:, 0] > 128, target[:, 0]) and weight.any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize("augmentation", [Augmentation.AFFINE, Augmentation.DIHEDRAL])
def test_augmented_crops_keep_image_and_target_together(sampler, augmentation):
    image, target, _ = Sampler(sampler.samples, 3, augmentation).batch(0)
    assert ((image[:, 0] > 128) == target[:, 0]).mean() > 0.985 and target[:, 0].mean() > 0.08
    assert not np.array_equal(target, sampler.batch(0)[1])


def test_crops_come_from_more_blocks_than_can_be_open_and_are_drawn_ahead(sampler):
    many, before = Sampler(sampler.samples * 5000, 3), psutil.Process().num_fds()
    for number, (image, *_) in zip((3, 5, 7), many.batches((1,), count(3, 2))):
        assert np.array_equal(image, many.batch(1, number)[0])
    assert psutil.Process().num_fds() <= before


def test_targets_and_weights_have_a_plane_for_each_output(sampler):
    _, target, weight = Sampler(sampler.samples, 5).batch(0)
    assert target.shape[1] == weight.shape[1] == 5
    assert np.array_equal(target[:, :3], sampler.batch(0)[1])
