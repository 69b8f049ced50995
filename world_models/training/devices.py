"""Choosing where torch runs, and keeping its global state out of our results."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from eendream.errors import InputError

SMALLEST_BFLOAT16_MATRIX = 2**15


def pick_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not str(name).startswith(("cpu", "cuda")):  # Apple's mps, for one, has no float64
        raise InputError(f"Device '{name}' is not available to eendream. Try 'cuda' or 'cpu'.")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Device '{name}' is not available here. Try 'auto' or 'cpu'.") from error


def tune_for_training() -> None:
    """These are the whole process's settings, so only commands make them."""
    torch.set_flush_denormal(True)  # vanishing gradients would slow a CPU severalfold
    torch.backends.cuda.matmul.allow_tf32 = True


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw their first weights from torch's global RNG. Seed it, then put it back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def bfloat16_pays(device: torch.device, weights: int) -> bool:
    """Where the hardware has it, products of large matrices are several times as fast in it."""
    if weights < SMALLEST_BFLOAT16_MATRIX:
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return avx512 and torch.cpu._is_avx512_bf16_supported()
