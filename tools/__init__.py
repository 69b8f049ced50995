"""The commands. Each runs as `eendream NAME` and as `python tools/NAME.py`."""
