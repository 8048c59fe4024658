"""Splits text into records and cells, whatever the format."""
