"""Makes the kernels' source, and the structs that they take."""
