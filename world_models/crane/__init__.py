"""The crane model, learned by generative backpropagation."""

from eendream.recipe import Recipe

CRANE = Recipe("crane", "none", (3, 48, 64), 1, ("LEFT", "RIGHT", "UP", "DOWN"), True)
