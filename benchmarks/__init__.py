"""Measurements of speed and size, beside the alternatives."""
