"""This computer: the compiled module, its caches and cores, and the tuning profile."""
