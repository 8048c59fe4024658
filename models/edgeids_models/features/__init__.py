"""Turns flows into named features."""
