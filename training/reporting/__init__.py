"""What a run tells its user: the dataset summary, the metrics file, TensorBoard and the report."""
