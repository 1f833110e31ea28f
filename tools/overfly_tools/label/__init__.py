"""`overfly label`: the page on which a person answers questions about a flight's pixels."""
