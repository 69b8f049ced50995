"""Measures and pictures of models."""
