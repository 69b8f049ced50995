"""Dreams as Gymnasium environments, and the real sources that they imitate."""
