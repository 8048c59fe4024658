"""`edgeids demo`."""
