"""What each exporter's text format means."""
