"""The flight loop, its safety supervisor and the flight folder."""
