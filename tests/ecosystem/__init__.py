"""Tests with other packages, and of the manual and the examples."""
