"""Turns packets into flows and names: capture file, frames, decoded headers, then the flow meter and name readers."""
