"""Turning videos, images, arrays and Minari data sets into episodes."""
