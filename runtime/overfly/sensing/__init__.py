"""From a frame and a pose to an observation on the ground."""
