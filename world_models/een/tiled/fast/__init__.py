"""The tile model's step, compiled for CPUs. It is tested against the plain one."""
