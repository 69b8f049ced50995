"""The tile model, which is the default for pictures."""
