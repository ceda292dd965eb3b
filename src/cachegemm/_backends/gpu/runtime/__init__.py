"""Drives devices: what all runtimes share, and a package each for OpenCL and CUDA."""
