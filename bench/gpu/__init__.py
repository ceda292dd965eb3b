"""Benchmarks of the GPU backends."""
