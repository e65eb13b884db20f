"""The stages of a run, which `training.job` calls in order."""
