"""Neural-network layers, named as in torch.nn.functional."""

__all__: list[str] = []
