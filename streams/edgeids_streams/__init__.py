"""Records in, messages out. This package knows nothing of models."""

__version__ = "0.1.0"  # As in pyproject.toml. An agent need not load importlib.metadata for it.
