"""The way of an image through the service: admission, memory, decoding, the batcher and the worker."""
