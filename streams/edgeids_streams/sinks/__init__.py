"""Where alerts can go beside the broker."""
