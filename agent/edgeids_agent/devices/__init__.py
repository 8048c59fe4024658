"""What the agent knows about the local network and its devices."""
