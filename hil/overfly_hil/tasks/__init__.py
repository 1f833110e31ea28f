"""The thesis's tasks, which the benchmarks fly and the networks train on."""
