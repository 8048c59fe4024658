"""The recipes' steps that need no neural network."""
