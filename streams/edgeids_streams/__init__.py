"""Records in, messages out. This package knows nothing of models."""
