"""A flight's results in the formats of other tools."""
