"""The child process that holds one SavedModel, and the service's handle on it."""
