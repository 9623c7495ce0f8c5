"""Choosing a point on any path, whichever method made it."""
