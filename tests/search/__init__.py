"""Tests of `nearest`."""
