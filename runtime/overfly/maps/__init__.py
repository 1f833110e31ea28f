"""From observations to a belief about the field."""
