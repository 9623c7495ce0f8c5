"""The numbers that a method finds, and the ways of storing its coefficients."""
