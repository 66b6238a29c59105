"""The kernels of the neural-network layers."""
