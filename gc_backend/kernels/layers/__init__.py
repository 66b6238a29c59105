"""The kernels of the neural-network layers."""

__all__: list[str] = []
