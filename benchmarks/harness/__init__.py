"""What the race and asv share. A peer's own interpreter imports it, with NumPy and SciPy alone."""
