"""What every backend must do. Choose one with `--backend`, and a device with `--device`."""
