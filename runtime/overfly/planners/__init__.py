"""From a belief to a route."""
