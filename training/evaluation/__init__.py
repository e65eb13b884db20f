"""Scores, thresholds, mistakes and the publish gate."""
