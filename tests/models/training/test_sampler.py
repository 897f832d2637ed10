from pathlib import Path

import numpy as np
import psutil
import pytest

from mapmend.models.training.augmentation import Augmentation
from mapmend.models.training.sampler import OPEN_FILES, Sample, Sampler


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


def test_crops_come_from_more_blocks_than_can_be_open(sampler, tmp_path):
    [sample], samples = sampler.samples, []
    for number in range(OPEN_FILES):
        links = [tmp_path / f"{number}{path.name}" for path in sample[:4]]
        for link, path in zip(links, sample):
            link.hardlink_to(path)
        samples.append(Sample(*links, sample.cells))

    def held():  # a Dask scheduler in this process opens sockets at any time
        return sum(Path(file.path).parent == tmp_path for file in psutil.Process().open_files())

    many = Sampler(samples, 3)
    first, *_ = [many.batch(number)[0] for number in range(10)]
    assert 0 < held() <= OPEN_FILES
    assert np.array_equal(first, many.batch(0)[0])
    del many
    assert not held()


@pytest.mark.parametrize(
    ("augmentation", "corners"),
    [
        ("plain", "3111313331331333"),
        ("turns", "3023333332313303"),
        ("tilts", "3301211203320213"),
        ("both", "2212133313103330"),
    ],
)
def test_a_seed_draws_the_crops_that_stored_checkpoints_were_trained_on(
    sampler, augmentation, corners
):
    """Two corners of each crop's weight show where it lay and how it was moved."""
    _, _, weight = Sampler(sampler.samples, 3, Augmentation(augmentation)).batch(0)
    assert "".join(map(str, weight[:, 0, 5, 5] + 2 * weight[:, 0, 90, 5])) == corners


def test_targets_and_weights_have_a_plane_for_each_output(sampler):
    _, target, weight = Sampler(sampler.samples, 5).batch(0)
    assert target.shape[1] == weight.shape[1] == 5
    assert np.array_equal(target[:, :3], sampler.batch(0)[1])
