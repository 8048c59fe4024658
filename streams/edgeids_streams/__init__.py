"""Records in, messages out. This package knows nothing of models."""

__version__ = "0.2.0"
