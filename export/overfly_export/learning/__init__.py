"""The learning loop: what to ask a person, what the answers say, and retraining on them."""
