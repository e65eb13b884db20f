"""From samples to batches: examples, their order, the feature cache and tf.data."""
