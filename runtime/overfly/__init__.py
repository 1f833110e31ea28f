"""Adaptive drone surveys: everything that runs on the aircraft."""
