"""Turns features into verdicts, with a bundle's int8 model."""
