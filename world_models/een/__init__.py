"""Error-Encoding Networks: the models and their training."""
