"""The HTTP service. Its routes and settings are public; its modules are internal, and never import TensorFlow."""
