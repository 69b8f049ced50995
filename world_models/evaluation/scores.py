"""A model's figures on the test episodes of a data set, as `eendream evaluate` reports them."""

from typing import Any

from eendream.episodes import Data, Episodes, open_data
from eendream.errors import require_range, require_seed
from eendream.evaluation import metrics
from eendream.evaluation.channels import channel_errors
from eendream.models import WorldModel, open_model
from eendream.models.stored import ModelLike, model_name

MOST_SAMPLES = 10_000_000


def evaluate_psnr(
    model: ModelLike,
    data: Data,
    *,
    k: int = 32,
    samples: int = 512,
    latent: str = "sampled",
    seed: int = 0,
    device: str = "auto",
) -> dict[str, Any]:
    """Best-of-k PSNR, beside the deterministic model and copying the last frame."""
    require_range("k", k, 1, 4096)
    model, data, figures = _open(model, data, samples, seed, device)
    return figures | metrics.best_of_k(model, data, samples, k, latent, seed)


def evaluate_rollout(
    model: ModelLike,
    data: Data,
    *,
    horizon: int = 20,
    samples: int = 512,
    outcome_samples: int = 8192,
    latent: str = "sampled",
    seed: int = 0,
    device: str = "auto",
) -> dict[str, Any]:
    """PSNR by horizon under the recorded actions, and measures of what PSNR hides."""
    require_range("horizon", horizon, 1, 100_000)
    require_range("outcome-samples", outcome_samples, 1, MOST_SAMPLES)
    model, data, figures = _open(model, data, samples, seed, device)
    test: tuple[WorldModel, Episodes, Any] = model, data, "test"
    figures |= metrics.rollout_errors(*test, samples, horizon, latent, seed)
    figures |= metrics.one_step_outcomes(*test, outcome_samples, latent, seed)
    if data.recipe.vector:
        figures |= channel_errors(model, data, samples, horizon)
    return figures | {"action_psnr": metrics.action_effect(*test, samples, seed)}


def _open(
    given: ModelLike, data: Data, samples: int, seed: int, device: str
) -> tuple[WorldModel, Episodes, dict[str, Any]]:
    require_range("samples", samples, 1, MOST_SAMPLES)
    require_seed(seed)
    model, data = open_model(given, device), open_data(data)
    model.recipe.require_same(data.recipe, model_name(given), data.name)
    notices = metrics.overlap_notice(model, data, "test")
    for notice in notices:
        print(notice)
    return model, data, {"notices": notices}
