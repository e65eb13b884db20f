"""The default model: `python -m recipes.default_model DATA WORK` repeats it."""
