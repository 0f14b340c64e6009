"""Counts, and the probabilities that follow from them. Nothing here does I/O."""
