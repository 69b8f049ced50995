"""Actions from z, for videos that have none."""
