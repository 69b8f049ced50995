"""The tile model's step, derived for CPUs. It is tested against the plain one."""
