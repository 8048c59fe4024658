"""Turns exported records into two-way flows."""
