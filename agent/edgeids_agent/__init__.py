"""The gateway: run loop, incidents, spool, model updates, responders, and the root of the command."""
