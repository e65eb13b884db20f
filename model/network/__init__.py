"""The detector's Keras layers. The two pooling layers are public; submodules are internal."""

from model.network.pooling import RoIAlign, RoIMaxPool

__all__ = ["RoIAlign", "RoIMaxPool"]
