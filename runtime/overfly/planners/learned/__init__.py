"""What `policy` and `guided` share: the states of a mission, and the network's inputs for each."""
