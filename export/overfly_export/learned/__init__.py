"""Training of the networks that `policy` and `guided` fly."""
