"""Measures a bundle on labelled files."""
