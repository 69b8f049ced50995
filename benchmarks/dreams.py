"""How long each shipped dream stays whole, and what its source's own player earns in it.

python benchmarks/dreams.py [NAME ...]
"""

import sys

import gymnasium as gym
import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from eendream.agents import scripted
from eendream.agents.agent import load_agent, usual_agent
from eendream.envs.sources import SOURCES

EPISODES, STEPS, MOMENTS = 12, 300, (10, 30, 100, 300)


def blob_sizes(mask):
    return np.bincount(ndimage.label(mask)[0].ravel())[1:]


def largest(mask):
    return blob_sizes(mask).max(initial=0)


def has_submarine(frame):
    return 12 <= largest(frame[0, 19:62] > 110) <= 60


def has_bird_and_gaps(frame):
    _, green, blue = frame[:, 15:75]
    return scripted.bird_row(frame) is not None and (blue > green - 20).sum(0).min() >= 18


def has_pusher_and_block(frame):
    pusher, block = scripted.pusher_and_block(frame)
    if not (6 <= len(pusher) <= 25 and 90 <= len(block) <= 170):
        return False
    hull = ConvexHull(72 * np.column_stack([block.real, block.imag]))
    return len(block) < 0.75 * hull.volume  # a T fills less of its hull than a lump does


def has_one_road(frame):
    road = scripted.road_mask(frame)
    return 0.12 < road.mean() < 0.55 and largest(road) > 0.8 * road.sum()


def has_both_boxers(frame):
    ring = frame[0, 14:72, 15:69]
    return all(35 <= largest(mask) <= 130 for mask in (ring > 170, ring < 80))


def has_both_paddles(frame):
    return all(5 <= (frame[0, 14:77, x : x + 4] > 110).sum() <= 30 for x in (7, 73))


def things_in_the_sea(frame):
    return np.count_nonzero(blob_sizes(frame[0, 25:62] > 70) >= 5)


def gap_height(frame):
    """Of a pipe in the middle of the picture."""
    _, green, blue = frame[:, 5:80, 36]
    pipe = green > blue + 35
    return np.count_nonzero(~pipe) if pipe[0] and pipe[-1] else np.nan


MEASURES = {"seaquest": things_in_the_sea, "flappybird": gap_height}
WHOLE = {
    "pong": has_both_paddles,
    "boxing": has_both_boxers,
    "seaquest": has_submarine,
    "flappybird": has_bird_and_gaps,
    "pusht": has_pusher_and_block,
    "carracing": has_one_road,
}


def play(name, env_id):
    source, env, rng = SOURCES[name], gym.make(env_id), np.random.default_rng(0)
    agent = load_agent(usual_agent(source.recipe), source.recipe)
    whole, rewards, ends = {moment: [] for moment in MOMENTS}, [], 0
    measure, measured = MEASURES.get(name), []
    for seed in range(EPISODES):
        observation, _ = env.reset(seed=seed)
        for step in range(1, STEPS + 1):
            action = agent.act(observation[None], rng)[0]
            observation, reward, ended, truncated, _ = env.step(action)
            rewards.append(reward)
            frame = source.recipe.newest_frame(observation).astype(int)
            if step in whole:
                whole[step].append(WHOLE[name](frame))
            if measure:
                measured.append(measure(frame))
            ends += ended
            if ended or truncated:
                break
    shares = ", ".join(f"{at}: {sum(x)} of {len(x)}" for at, x in whole.items() if x)
    rates = f"reward {100 * np.mean(rewards):.1f} and {100 * ends / len(rewards):.2f} ends"
    print(f"{env_id}: {rates} in 100 steps. Whole at step {shares}")
    if measure:
        print(f"  {measure.__name__}: {np.nanmean(measured):.1f}, sd {np.nanstd(measured):.1f}")


for name in sys.argv[1:] or WHOLE:
    play(name, SOURCES[name].env_id)
    play(name, SOURCES[name].env_id.replace("Real", "Dream"))
