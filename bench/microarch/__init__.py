"""Measures this CPU's row of csrc/machine/microarch.c: `python -m bench.microarch`."""
