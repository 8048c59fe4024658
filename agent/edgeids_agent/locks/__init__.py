"""Holding a device to its habits: its permits, MUD files, and the link on which responders get the locks."""
