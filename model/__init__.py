"""What training and serving share. Public: `model.ops` and the two layers in `model.network`."""
