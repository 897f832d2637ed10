"""Whole jobs with the second family."""

import shutil

import pytest
from safetensors.torch import load_file, save_file

from mapmend.dags import InputError, Job, MapmendError, evaluate, run


def test_a_cyclegan_mends_a_map_unless_it_has_collapsed(hamlet_file, cyclegan, hamlet, tmp_path):
    job = Job.load(hamlet_file, model="cyclegan", rounds=1)
    before, after = (
        evaluate(one, hamlet.truth)["buildings"]["f1"] for one in (hamlet.damaged, cyclegan)
    )
    assert after > before + 0.1 and (cyclegan / "sheet-1.png").exists()

    weights = load_file(
        path := shutil.copytree(cyclegan / "model", tmp_path / "collapsed") / "model.safetensors"
    )
    weights["unet.segmentation_head.0.bias"] -= 100
    save_file(weights, path)
    with pytest.raises(MapmendError, match=r"collapsed.*sheet-1\.png"):
        run(job.replace(init=path.parent, steps=1), blank := tmp_path / "blank")
    assert (blank / "sheet-1.png").exists()
    assert not [*blank.glob("*.geojson"), *blank.rglob("model.json")]

    with pytest.raises(InputError, match="holds a cyclegan"):
        run(job.replace(init=path.parent, model="unet"), tmp_path / "other")
    with pytest.raises(InputError, match="only adapts a trained model"):
        run(job.replace(model=None, init=None, paired=False), tmp_path / "other")
