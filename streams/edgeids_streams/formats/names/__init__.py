"""Logs that say who is who: DNS look-ups, TLS and HTTP server names, and MAC addresses."""
