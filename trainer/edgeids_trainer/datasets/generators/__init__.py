"""Seeded generators of harmless and hostile examples for the companion models."""
