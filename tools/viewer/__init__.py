"""The window of `eendream play`."""
