"""Targets, losses, the step and the loop, and the state that they resume from."""
