"""The worker as Slicer meets it: a real process on pipes."""

import json
import subprocess
import sys

import numpy as np
import pytest

from xelungseg.imaging import files, handover
from xelungseg.imaging.provenance import Provenance

KNOWN = Provenance(None, None, np.eye(4).tolist(), np.eye(4).tolist()).to_json()
SEGMENT = {"name": "Scan", "model": "bundled", "device": "cpu", "provenance": KNOWN}


@pytest.fixture
def worker(tmp_path):
    command = [sys.executable, "-m", "xelungseg.cli.worker", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline()) == {"hello": process.pid}
        yield process


def send(worker, folder, job, volumes, **arguments):
    handover.leave(folder, volumes)
    request = {"job": job, "arguments": arguments}
    worker.stdin.write(json.dumps(request).encode() + b"\n")
    worker.stdin.flush()


def ask(worker, *request, **arguments):
    send(worker, *request, **arguments)
    return json.loads(worker.stdout.readline())


def test_it_gives_the_packages_mask_and_survives_errors(worker, tmp_path, sample, sample_result):
    assert "Scan " in ask(worker, tmp_path, "segment", {"scan": sample.proton}, **SEGMENT)["error"]
    assert "The work failed" in ask(worker, tmp_path, "segment", {})["error"]
    assert list(tmp_path.iterdir()) == []
    result = ask(worker, tmp_path, "segment", {"scan": sample.xenon}, **SEGMENT)["result"]
    assert result["volume_l"] == pytest.approx(sample_result.volume_l, abs=1e-3)
    assert np.array_equal(handover.take(tmp_path)["sides"].voxels, sample_result.sides.voxels)


def test_an_export_never_replaces_a_scan(worker, tmp_path, sample, sample_result):
    path = tmp_path / "scan.nrrd"
    files.write(sample.xenon, path)
    arguments = {"path": str(path), "labels": "binary", "provenance": KNOWN, "profile": None}
    sides = {"sides": sample_result.sides}
    answer = ask(worker, tmp_path, "export", sides, **arguments, scans=[str(path)])
    assert "is an input" in answer["error"]
    assert np.array_equal(files.read(path).voxels, sample.xenon.voxels)


def test_it_ends_when_its_input_closes_even_during_a_job(worker, tmp_path):
    send(worker, tmp_path, "sample", {})
    worker.stdin.close()
    assert worker.wait(30) == 0
    assert worker.stdout.read() == b"" and not tmp_path.exists()
