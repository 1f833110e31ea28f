"""Training, which is done on the ground, and the models that it writes for the aircraft."""
