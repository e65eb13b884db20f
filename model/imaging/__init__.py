"""Decoding, resizing, tiling and drawing. Nothing here needs TensorFlow."""
