"""Reads packets."""
