"""What the agent keeps on the disk."""
