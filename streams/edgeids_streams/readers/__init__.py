"""Turns the bytes that exporters write into flows, and tables into rows."""
