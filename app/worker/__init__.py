"""The child process that holds one version, and the service's handle on it."""
