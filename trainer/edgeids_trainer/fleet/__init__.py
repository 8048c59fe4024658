"""What concerns many gateways at once."""
