"""Benchmarks of the OpenCL backend."""
