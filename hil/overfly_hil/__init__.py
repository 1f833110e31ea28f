"""Stand-ins for the field, the camera and the aircraft."""
