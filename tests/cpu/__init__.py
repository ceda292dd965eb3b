"""Tests of the CPU backend alone: its kernels, paths, threads and caches."""
