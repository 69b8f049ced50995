"""What a world model is, and how to store, open and run any of them."""

from eendream.models.protocol import Encoded, Given, Latent, Prediction, Sampled, State, WorldModel
from eendream.models.registry import register_model
from eendream.models.stored import load_model, open_model, save_model
