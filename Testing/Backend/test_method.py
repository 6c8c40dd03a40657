"""The parts of the published method. Where the size is not the point, the network is tiny."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from test_training import interrupt_at, needs_gpu

from xelungseg import Segmenter
from xelungseg.imaging import files, registration
from xelungseg.imaging.volume import Volume, dice
from xelungseg.learning import degradation, training
from xelungseg.learning.cases import find_cases
from xelungseg.learning.examples import make_example
from xelungseg.learning.recipe import EVERY_STAGE, PRESETS
from xelungseg.learning.sources import Visit, visit
from xelungseg.learning.stages import STAGES, Batch, Networks
from xelungseg.learning.stored import StoredScans
from xelungseg.learning.template import Template
from xelungseg.segmentation.grid import Grid
from xelungseg.segmentation.model import CARD, PUBLISHED_DESIGN, Model
from xelungseg.segmentation.torch_runtime import load_network
from xelungseg.segmentation.vnet import VNet
from xelungseg.simulation.simulator import make_subject
from xelungseg.ventilation.measures import vdp_percent

TINY = replace(
    PUBLISHED_DESIGN,
    architecture=replace(
        PUBLISHED_DESIGN.architecture,
        widths=(4, 8),
        down_convolutions=(1, 1),
        up_convolutions=(1,),
    ),
    grid=Grid((32, 32, 32), 12, False),
)


@pytest.fixture(scope="module")
def visits(shape):
    """Three healthy adults, then one with severe disease."""
    made = []
    for number, severity in enumerate((0, 0, 0, 0.9)):
        rng = np.random.default_rng(number)
        subject = make_subject(shape, rng, severity, typical=True)
        gas, labels = subject.gas, subject.chest.volume(subject.chest.labels() % 3)
        scans = Visit(gas, labels, gas.with_voxels(1.0 * (labels.voxels == 0)))
        made.append(degradation.coarsened(scans, (6, 6, 6)))
    return made


@pytest.fixture(scope="module")
def site(visits, tmp_path_factory):
    """The third subject is held back."""
    folder = tmp_path_factory.mktemp("site")
    for name, each in zip(("a", "b", "held4", "c"), visits, strict=True):
        for part, volume in zip(("images", "masks", "protons"), each[:3], strict=True):
            files.write(volume, folder / part / f"{name}.nrrd")
    return folder


@pytest.fixture
def tiny(monkeypatch):
    monkeypatch.setitem(training.DESIGNS, "published", TINY)


def test_preset_paper_has_the_abstracts_numbers():
    paper = PRESETS["paper"]
    assert (paper.steps, paper.batch, paper.stages) == (126_000, 1, EVERY_STAGE)
    assert training.DESIGNS[paper.size].grid.shape == (128, 128, 128)
    assert paper.registration and paper.template_share


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_paper_resumes_exactly_in_every_stage(site, tmp_path, tiny, save_every_step, device):
    settings = {"preset": "paper", "steps": 2, "predictor": "proton", "device": device}
    training.train(site, tmp_path / "whole", **settings)
    for step in (2, 3, 5, 7, 9):
        with pytest.raises(KeyboardInterrupt):
            training.train(
                site, tmp_path / "broken", **settings, resume=step > 2, report=interrupt_at(step)
            )
    training.train(site, tmp_path / "broken", resume=True, device=device)
    assert Model.load(tmp_path / "broken").checksums == Model.load(tmp_path / "whole").checksums
    history = json.loads((tmp_path / "broken" / CARD).read_text())["scores"]["held_back_dice"]
    assert tuple(entry["stage"] for entry in history) == EVERY_STAGE


def test_paper_on_shapes_gives_every_stage_a_step(run, shapes_folder, tmp_path, tiny):
    arguments = ("--preset", "paper", "--predictor", "proton", "--minutes", 1e-6)
    assert "after 5 steps" in run("train", shapes_folder, "-o", tmp_path, *arguments)
    recipe = json.loads((tmp_path / CARD).read_text())["recipe"]
    assert not recipe["registration"] and not recipe["template_share"]


def test_what_the_predictor_cannot_use_is_refused(refused, visits, tmp_path):
    for part, volume in zip(("images", "masks"), visits[0][:2], strict=True):
        files.write(volume, tmp_path / part / "a.nrrd")
    command = ("train", tmp_path, "-o", tmp_path / "model", "--predictor", "proton")
    assert "has no predictor" in refused(*command)
    assert "a has no 1H scan" in refused(*command, "--preset", "paper")


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_lowers_its_loss_through_each_of_its_networks(name, visits):
    torch.manual_seed(0)
    nets = Networks(VNet(TINY.architecture), TINY.grid.shape, PRESETS["paper"])
    examples = [make_example(each._replace(proton=None), TINY) for each in visits[:2]]
    batch, stage = Batch(*torch.from_numpy(np.stack(examples)).unbind(1)), STAGES[name]
    trained = [list(nets.get_submodule(each).parameters()) for each in stage.trains]
    optimiser, losses = torch.optim.Adam(sum(trained, []), 3e-3), []
    for _ in range(5):
        nets.zero_grad()
        loss = stage.loss(nets, batch)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert all(parameters[0].grad.any() for parameters in trained)


def test_the_encoder_is_frozen_while_it_trains_the_segmenter(site, tmp_path, tiny, save_every_step):
    from safetensors.torch import load_file

    states = []

    def keep(*_):
        stored = load_file(tmp_path / "checkpoint.safetensors")
        states.append({k: v.clone() for k, v in stored.items() if "/" not in k})

    training.train(site, tmp_path, preset="paper", steps=1, report=keep)
    changed = [
        {key.split(".")[0] for key in after if not torch.equal(before[key], after[key])}
        for before, after in zip(states, states[1:], strict=False)
    ]
    prior = {"encoder", "decoder"}
    assert changed == [prior, {"predictor"}, prior | {"predictor"}, {"segmenter"}]


def test_the_template_carries_gas_into_another_anatomy(visits):
    def boxed(mask):
        """The lungs' shape, whatever their size and place."""
        points = np.argwhere(mask.voxels)
        cells = np.linspace(-2.5, 2.5, 50)[:, None] * points.std(0) + points.mean(0)
        index = np.clip(np.rint(cells).astype(int), 0, np.array(mask.voxels.shape) - 1)
        return mask.voxels[np.ix_(*index.T)]

    donor, recipient = visits[3], visits[1]
    carried = Template(visits).carry(3, 1)
    before, after = (dice(boxed(each.mask), boxed(recipient.mask)) for each in (donor, carried))
    assert 1 - after < 0.7 * (1 - before)
    assert carried.mask.litres == pytest.approx(recipient.mask.litres, rel=0.05)
    own, kept = (vdp_percent(each.scan, each.mask.voxels) for each in (donor, carried))
    assert own > 30 and kept == pytest.approx(own, abs=4)
    assert dice(carried.proton.voxels < 0.5, carried.mask.voxels) > 0.97
    left, right = (np.argwhere(carried.mask.voxels == side)[:, 0].mean() for side in (1, 2))
    assert left < right


def test_a_rare_severe_case_gives_its_gas_as_often_as_the_mild_ones_together(visits):
    even = [each._replace(scan=each.mask.with_voxels(each.mask.voxels > 0)) for each in visits[:3]]
    assert Template([*even, visits[3]]).chances == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])


def test_a_held_back_subject_shapes_no_training_scan(site):
    cases, recipe = find_cases(site), replace(PRESETS["paper"], registration=False)
    assert sum(case.is_held_back for case in cases) == 1
    every = StoredScans(cases, 0, recipe)
    without = StoredScans([case for case in cases if not case.is_held_back], 0, recipe)
    for number in range(8):
        assert np.array_equal(*(s.draw(number, False).scan.voxels for s in (every, without)))


@pytest.mark.parametrize("number", [0, 3])
def test_registration_undoes_a_shift_even_with_defects(visits, number):
    scan, mask = visits[number][:2]
    shifted = degradation.moved(scan, np.eye(3), np.zeros(3), np.array([7, -4, 6]))

    def error(found):
        return np.abs(found.voxels - scan.voxels).mean()

    assert error(registration.onto_mask(shifted, mask)) < 0.6 * error(shifted)


def test_a_site_with_thick_slices_rehearses_radial_scans(slices, slices_result, tmp_path):
    files.write(slices, tmp_path / "images" / "a.nrrd")
    files.write(slices_result.sides, tmp_path / "masks" / "a.nrrd")
    source = StoredScans(find_cases(tmp_path), 0, PRESETS["fine-tune"])
    drawn = [source.draw(number, False) for number in range(24)]
    assert all(each.scan.is_stack for each in drawn if not each.is_rehearsal)
    assert {each.scan.is_stack for each in drawn if each.is_rehearsal} == {True, False}


def test_a_large_scan_trains_as_its_coarser_copy_would(sample, sample_result, tmp_path):
    for part, volume in (("images", sample.xenon), ("masks", sample_result.sides)):
        fine = Volume(volume.voxels.repeat(2, axis=0), volume.affine * [0.5, 1, 1, 1])
        files.write(fine, tmp_path / part / "a.nii")
    drawn = StoredScans(find_cases(tmp_path), 0, PRESETS["bundled"]).draw(0, False)
    assert drawn.scan.voxels.shape == (133, 128, 128)
    share = np.count_nonzero(drawn.mask.voxels) / drawn.mask.voxels.size
    assert share == pytest.approx(np.mean(sample_result.sides.voxels > 0), rel=0.01)


def test_a_rehearsal_pulls_only_once_the_network_has_drifted(shape):
    model, rng = Model.load(), np.random.default_rng(0)
    nets = Networks(load_network(model), model.design.grid.shape, PRESETS["fine-tune"]).eval()
    example = make_example(visit(make_subject(shape, rng), rng), model.design)
    with torch.no_grad():
        batch = nets.as_parent_sees(Batch(*torch.from_numpy(example[:, None])))

    def pull():
        bias = nets.segmenter.exit.bias
        return torch.autograd.grad(STAGES["dice-focal"].loss(nets, batch), bias)[0][0].item()

    at_rest = pull()
    nets.segmenter.exit.bias.data += 1
    assert pull() > 100 * abs(at_rest)


def test_a_network_without_sides_takes_them_from_the_bundled_model(tmp_path, sample, sample_result):
    from xelungseg.learning.graph import export_model

    model = Model.load()
    design = replace(model.design, architecture=replace(model.design.architecture, outputs=1))
    state, network = load_network(model).state_dict(), VNet(design.architecture)
    state |= {"exit.weight": state["exit.weight"][:, :1], "exit.bias": state["exit.bias"][:1]}
    network.load_state_dict(state)
    export_model(tmp_path, network, design, {})
    sides = Segmenter(tmp_path, "cpu")(sample.xenon).sides.voxels
    assert all(dice(sides == n, sample_result.sides.voxels == n) > 0.999 for n in (1, 2))
