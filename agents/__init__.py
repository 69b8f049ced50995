"""Agents: training, storing and scoring them, and recording their play."""
