"""Does the uncertainty foretell the error? python benchmarks/uncertainty.py MODEL DATA

It takes steps of the data's test episodes, and each one's error at z = 0.
"""

import sys
from itertools import pairwise

import numpy as np
from scipy.stats import spearmanr

import eendream
from eendream.episodes import evenly_spaced
from eendream.models.rollouts import batches, draw_latent, real_batch, real_state

SAMPLES, EDGES = 4096, (0, 0.5, 1, 2, np.inf)

model, data = eendream.load_model(sys.argv[1]), eendream.Episodes(sys.argv[2])
positions, parts = evenly_spaced(data.positions("test"), SAMPLES), []
unit = data.frames(positions).std(0) if data.recipe.vector else 1
for batch in batches(model, positions):
    state, truth = real_state(model, data, batch), real_batch(model, data, batch)
    frames = model.step(state, truth.actions, draw_latent(model, "zero", len(batch), None)).frames
    errors = (frames.float() - truth.frames).flatten(0, 1).numpy() / unit
    sizes = np.sqrt(np.square(errors).reshape(len(batch), -1).mean(1))
    parts.append([model.uncertainty(state, truth.actions).numpy(), sizes])
uncertainty, error = np.hstack(parts)
for low, high in pairwise(EDGES):
    if (within := (low <= uncertainty) & (uncertainty < high)).any():
        print(f"{low} to {high}: {within.mean():.1%} of the steps, RMSE {error[within].mean():.3f}")
print(f"Spearman's correlation: {spearmanr(uncertainty, error).statistic:.2f}")
