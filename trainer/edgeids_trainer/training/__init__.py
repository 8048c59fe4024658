"""Trains and fine-tunes a model, whatever the recipe."""
