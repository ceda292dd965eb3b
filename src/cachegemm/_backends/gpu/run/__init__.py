"""Takes a checked problem through a device, block by block."""
