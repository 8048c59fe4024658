"""Labelled rows to train on, from files and from the simulator."""
