"""Neural-network layers, named as in torch.nn.functional."""
