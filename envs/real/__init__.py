"""The real sources, as twins of their dreams."""
