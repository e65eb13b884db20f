"""The model store: numbered versions in TensorFlow Serving's layout. Internal; the command line is public."""
