"""Inference on the CPU. This is the only module that may import ONNX Runtime."""

from __future__ import annotations

import os

import numpy as np

from xelungseg.segmentation.model import GRAPH, Model

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Official builds report usage unless told before import.

import onnxruntime  # noqa: E402


class OnnxRuntime:
    device = "cpu"

    def __init__(self, model: Model) -> None:
        onnxruntime.disable_telemetry_events()  # Windows builds heed this call instead.
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            (model.folder / GRAPH).read_bytes(), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"image": image[None, None]})[0][0]
