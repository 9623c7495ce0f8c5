"""Finishing from the rows by QR, where cross-products cannot prove a point optimal."""
