"""Plots, tables and text, as functions of plain arrays."""
