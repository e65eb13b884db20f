"""From a detector's weights to the files of a version."""
