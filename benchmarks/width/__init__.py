"""The whole surface, through every kind of input, on sizes that nothing was tuned to."""
