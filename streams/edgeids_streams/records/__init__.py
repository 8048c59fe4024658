"""The batches that every reader fills, and the columns that they are made of."""
