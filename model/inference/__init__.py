"""Running a stored version. Only `saved_model` needs TensorFlow."""
