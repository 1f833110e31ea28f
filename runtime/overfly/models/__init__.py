"""Trained models: the ones that ship, and the manifest that goes with any model."""
