"""Tests of memory and processes; those that could hang or crash run in a child."""
