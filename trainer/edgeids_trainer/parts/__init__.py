"""The pieces that recipes are made of."""
