"""From routes to MAVLink, and from MAVLink to the state of the vehicle."""
