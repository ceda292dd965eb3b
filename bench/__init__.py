"""Benchmarks of cachegemm against its peers."""
