"""A stage's score on the held-back subjects, while it is being trained."""

from __future__ import annotations

import time

import torch

from xelungseg.imaging.volume import dice
from xelungseg.learning.examples import make_example
from xelungseg.learning.sources import Visit
from xelungseg.learning.stages import Networks, Stage
from xelungseg.segmentation.model import Design
from xelungseg.segmentation.predict import predict
from xelungseg.segmentation.torch_runtime import TorchRuntime


@torch.no_grad()
def scores(
    nets: Networks, stage: Stage, visits: list[Visit], design: Design, device: str, seconds: float
) -> list[float]:
    """Dice of the segmenter's masks, or of those decoded from the code that the stage trains.

    It stops when the time is up, because one scan can take the full-size network a minute.
    """
    end, found = time.monotonic() + seconds, []
    for visit in visits:
        if "segmenter" in stage.trains:
            mask = predict(visit.scan, design, TorchRuntime(nets.segmenter, device)).sides
            found.append(dice(mask.voxels, visit.mask.voxels))
        else:
            example = make_example(visit, design)
            image, cavity = torch.from_numpy(example[:2, None]).to(device)
            code = nets.predictor(image) if "predictor" in stage.trains else nets.encoder(cavity)
            found.append(dice(nets.decoder(code)[0].cpu().numpy() > 0, example[1] > 0.5))
        if time.monotonic() > end:
            break
    return found
