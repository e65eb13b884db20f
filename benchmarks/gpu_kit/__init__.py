"""The XLA programs that a GPU would run, as a folder that needs no TensorFlow."""
