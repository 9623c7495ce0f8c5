"""Immutable results, and the protocol through which they re-solve."""
