"""How the agent reports on itself."""
