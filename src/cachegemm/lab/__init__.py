"""Experiments on this machine's caches. Each returns records, whose fields are diagnostics."""
