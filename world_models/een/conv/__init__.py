"""The paper's convolutional EEN, and its baselines."""
