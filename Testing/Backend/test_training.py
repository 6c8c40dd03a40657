import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy import ndimage

from xelungseg import Segmenter, XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.volume import dice
from xelungseg.learning import checkpoint, recipe
from xelungseg.learning.examples import make_example
from xelungseg.learning.sources import Visit
from xelungseg.learning.training import train
from xelungseg.segmentation.grid import prepare
from xelungseg.segmentation.model import CARD, CHECKPOINT, GRAPH, WEIGHTS, Design, Model
from xelungseg.study.folder import Study

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def interrupt_at(step):
    def report(run, progress, loss):
        if run.step == step:
            raise KeyboardInterrupt

    return report


@pytest.fixture
def site(sample, tmp_path):
    """One case, whose reader draws a voxel wider than the truth."""
    mask = ndimage.binary_dilation(sample.true_mask.voxels).astype(np.uint8)
    files.write(sample.xenon, tmp_path / "site" / "images" / "sub-1_xe.nii.gz")
    files.write(sample.xenon.with_voxels(255 * mask), tmp_path / "site" / "masks" / "sub-1_xe.nrrd")
    return tmp_path / "site"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_resumed_run_equals_an_unbroken_one(shapes_folder, tmp_path, save_every_step, device):
    train(shapes_folder, tmp_path / "whole", steps=5, seed=3, device=device)
    broken = tmp_path / "broken"
    with pytest.raises(KeyboardInterrupt):
        train(shapes_folder, broken, steps=5, seed=3, device=device, report=interrupt_at(2))
    assert checkpoint.read_run(broken / CHECKPOINT).step == 2
    train(shapes_folder, broken, resume=True, device=device)
    assert Model.load(broken).checksums == Model.load(tmp_path / "whole").checksums
    assert {path.name for path in broken.iterdir()} == {CARD, GRAPH, WEIGHTS}


def test_training_from_nothing_lowers_the_loss(shapes_folder, tmp_path):
    losses = []
    train(shapes_folder, tmp_path, steps=24, report=lambda run, progress, loss: losses.append(loss))
    assert np.mean(losses[10:19]) < 0.75 * np.mean(losses[:3])
    card = json.loads((tmp_path / CARD).read_text())
    assert card["recipe"]["steps"] == 24
    assert card["training_data"]["training_subjects"] == 2
    assert card["training_data"]["held_back_subjects"] == 1
    assert card["scores"]["held_back_dice"][-1]["step"] == 24


@pytest.mark.parametrize(("share", "steps"), [(float("inf"), [1, 2, 3, 4]), (1e-9, [1, 4])])
def test_validation_keeps_to_its_share_of_time(shapes_folder, tmp_path, monkeypatch, share, steps):
    monkeypatch.setattr("xelungseg.learning.trainer.LEAST_STEPS_BETWEEN", 1)
    monkeypatch.setattr("xelungseg.learning.trainer.VALIDATION_SHARE", share)
    assert [each["step"] for each in train(shapes_folder, tmp_path, steps=4).history] == steps


def test_fine_tuning_moves_towards_the_sites_masks(run, site, tmp_path, sample, sample_result):
    run("train", site, "-o", tmp_path / "tuned", "--from", "bundled", "--steps", 12)
    theirs = files.read(site / "masks" / "sub-1_xe.nrrd").voxels
    tuned = Segmenter(tmp_path / "tuned").predict(sample.xenon).voxels
    assert dice(tuned, theirs) > dice(sample_result.sides.voxels, theirs) + 0.005
    assert "sub-1" not in (tmp_path / "tuned" / CARD).read_text()


def test_a_time_budget_ends_the_run(run, site, tmp_path):
    run("train", site, "-o", tmp_path / "model", "--minutes", 0.001)
    assert 1 <= json.loads((tmp_path / "model" / CARD).read_text())["recipe"]["steps"] < 20


def test_runs_and_models_are_never_overwritten_or_mixed(
    run, refused, site, shapes_folder, tmp_path
):
    model = tmp_path / "model"
    assert "no run to resume" in refused("train", site, "-o", model, "--resume")
    with pytest.raises(KeyboardInterrupt):
        train(site, model, steps=2, report=interrupt_at(1))
    assert "--resume" in refused("train", site, "-o", model)
    assert "steps 2, not 9" in refused("train", site, "-o", model, "--resume", "--steps", 9)
    assert "not the data" in refused("train", shapes_folder, "-o", model, "--resume")
    stored = (model / CHECKPOINT).read_bytes()
    (model / CHECKPOINT).write_bytes(stored[:-100])
    assert "damaged" in refused("train", site, "-o", model, "--resume")
    (model / CHECKPOINT).write_bytes(stored)
    assert "after 2 steps" in run("train", site, "-o", model, "--resume")
    assert "never overwritten" in refused("train", site, "-o", model)


def test_only_one_process_trains_in_a_folder(site, tmp_path):
    def resume_meanwhile(*_):
        train(site, tmp_path / "model", resume=True)

    with pytest.raises(XeLungSegError, match="Another process is training"):
        train(site, tmp_path / "model", steps=2, report=resume_meanwhile)


@pytest.mark.parametrize("pins_reviews", [True, False])
def test_a_study_run_resumes_on_the_cases_it_began_with(
    tmp_path, save_every_step, segmenter, slices, slices_result, pins_reviews
):
    study = Study.open(tmp_path / "study", create=True)
    case, sides = study.add(slices_result, "a"), slices_result.sides
    case.review(sides, "A")
    settings = {"start": "bundled", "steps": 3}
    train(study.folder, tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(study.folder, tmp_path / "broken", **settings, report=interrupt_at(1))
    if not pins_reviews:  # As a run of format 1, which takes them when it first resumes.
        path = tmp_path / "broken" / CHECKPOINT
        run = checkpoint.read_run(path)
        del run.settings["reviews"]
        tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
        save_file(tensors, path, {"format_version": "2", "run": json.dumps(vars(run))})
        with pytest.raises(KeyboardInterrupt):
            train(study.folder, tmp_path / "broken", resume=True, report=interrupt_at(2))
    case.review(sides.with_voxels(ndimage.grey_dilation(sides.voxels, 3)), "B")
    study.add(segmenter(slices.with_voxels(slices.voxels // 2)), "b").review(sides, "B")
    train(study.folder, tmp_path / "broken", resume=True)
    assert Model.load(tmp_path / "broken").checksums == Model.load(tmp_path / "whole").checksums


def test_a_checkpoint_of_format_1_resumes(site, tmp_path, save_every_step):
    train(site, tmp_path / "whole", steps=3)
    with pytest.raises(KeyboardInterrupt):
        train(site, tmp_path / "old", steps=3, report=interrupt_at(1))
    path = tmp_path / "old" / CHECKPOINT
    with safe_open(path, "pt") as stored:
        run = json.loads(stored.metadata()["run"])
    run = {key: run[key] for key in ("settings", "step", "seconds", "history")}
    del run["settings"]["predictor"]
    run["settings"]["recipe"] = dict(list(run["settings"]["recipe"].items())[:7])
    tensors = {k.removeprefix("segmenter."): v.clone() for k, v in load_file(path).items()}
    save_file(tensors, path, {"format_version": "1", "run": json.dumps(run)})
    train(site, tmp_path / "old", resume=True)
    assert Model.load(tmp_path / "old").checksums == Model.load(tmp_path / "whole").checksums


def test_two_processes_take_the_steps_of_one_with_twice_the_batch(site, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["train", site, "-o", tmp_path / "two", "--from=bundled", "--steps=2", "--device=cpu"]
    done = subprocess.run([*torchrun, *local, "-m", "xelungseg", *command], capture_output=True)
    assert done.returncode == 0 and done.stdout.count(b"Wrote") == 1, done.stderr
    assert json.loads((tmp_path / "two" / CARD).read_text())["recipe"]["processes"] == 2
    presets = {"fine-tune": replace(recipe.PRESETS["fine-tune"], batch=4)}
    train(site, tmp_path / "one", start="bundled", steps=2, presets=presets, device="cpu")
    start, one, two = (
        torch.cat([value.flatten() for _, value in sorted(load_file(folder / WEIGHTS).items())])
        for folder in (Model.load().folder, tmp_path / "one", tmp_path / "two")
    )
    assert (two - one).norm() < 0.1 * (one - start).norm()


def test_bad_cases_are_refused_before_training(refused, site, tmp_path, sample):
    mask, truth = site / "masks" / "sub-1_xe.nrrd", sample.true_mask
    swapped = truth.voxels * np.where(np.arange(128) < 64, 2, 1).astype(np.uint8)[:, None, None]
    for volume, cause in (
        (truth.with_voxels(0 * truth.voxels), "empty mask"),
        (truth.pad((1, 0, 0)), "not on the grid"),
        (sample.proton, "not a lung mask"),
        (truth.with_voxels(swapped), "left"),
    ):
        files.write(volume, mask)
        assert cause in refused("train", site, "-o", tmp_path / "model")
    mask.unlink()
    assert "no file of its name" in refused("train", site, "-o", tmp_path / "model")


def test_an_example_is_what_inference_sees(sample, sample_result):
    design = Design()
    image, cavity, darkness, left, right = make_example(
        Visit(sample.xenon, sample_result.sides), design
    )
    assert np.array_equal(image, prepare(sample.xenon, design.grid, design.normalisation)[0])
    assert cavity.sum() * 4**3 / 1e6 == pytest.approx(sample_result.volume_l, rel=0.01)
    assert np.allclose(left + right, cavity)
    assert darkness[image > 0.9].max() == 0 and darkness[image < 0.1].min() > 0.9
    assert not make_example(Visit(sample.xenon, sample.true_mask), design)[3:].any()


def test_a_second_pass_centres_the_chest_when_one_lung_is_dark(sample, sample_result):
    sides, design = sample_result.sides, Design()
    one_lung = Visit(sample.xenon.with_voxels(sample.xenon.voxels * (sides.voxels == 1)), sides)
    offsets = []
    for second_pass in (False, True):
        columns = np.flatnonzero(make_example(one_lung, design, second_pass)[1].any(axis=(1, 2)))
        offsets.append(abs(columns[0] + columns[-1] - 95) / 2)
    assert offsets[0] > 10 and offsets[1] < 4
    whole = Visit(sample.xenon, sides)
    assert np.array_equal(make_example(whole, design, True), make_example(whole, design))


def test_the_learning_rate_warms_up_then_falls_to_zero():
    bundled = recipe.PRESETS["bundled"]
    rates = [bundled.rate_at(progress) / bundled.learning_rate for progress in (0, 0.02, 0.5, 1)]
    assert rates == pytest.approx([0.05, 0.98, 0.5, 0])
