"""The processes that train one model together: one alone, or those that `torchrun` started."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from xelungseg.errors import XeLungSegError


@dataclass(frozen=True)
class Team:
    device: str
    rank: int = 0
    size: int = 1
    on_this_machine: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes, validates and reports."""
        return self.rank == 0

    @property
    def cores(self) -> int:
        """This process's share."""
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        return max(cores // self.on_this_machine, 1)

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
        if self.device == "cuda":
            return torch.cuda.get_device_capability()[0] >= 8
        return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()

    def meet(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def average(self, tensors: list[torch.Tensor]) -> None:
        """Replace each tensor by its mean over the team."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            parts = (flat / self.size).split([tensor.numel() for tensor in tensors])
            for tensor, part in zip(tensors, parts, strict=True):
                tensor.copy_(part.view(tensor.shape))


@contextmanager
def joined(device: str) -> Iterator[Team]:
    if device == "cuda" and not torch.cuda.is_available():
        raise XeLungSegError(
            "PyTorch finds no CUDA GPU. Install its CUDA build, or use --device cpu."
        )
    device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Team(device)
        return
    local = int(os.environ["LOCAL_WORLD_SIZE"])
    if device == "cuda":
        if local > torch.cuda.device_count():
            raise XeLungSegError(
                f"There are {local} processes for {torch.cuda.device_count()} GPUs. "
                "Start one for each GPU."
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size(), local)
    finally:
        distributed.destroy_process_group()
