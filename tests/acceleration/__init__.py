"""`accelerate` and `cachegemm run`."""
