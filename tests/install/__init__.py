"""Tests that build the package and install it elsewhere. `--install` turns them on."""
