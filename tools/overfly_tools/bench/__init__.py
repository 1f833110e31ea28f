"""Benchmarks: each prints its targets beside what it measured."""
