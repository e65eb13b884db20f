"""From the data and the flags to a config and a schedule."""
