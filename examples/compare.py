"""Benchmark the planner in two_step.py against greedy, on the same missions."""

from pathlib import Path

from overfly_tools import api

if __name__ == "__main__":  # the worker processes import this file
    mine = str(Path(__file__).with_name("two_step.py"))
    results = api.benchmark("ch4", ["greedy", mine], missions=10)
    difference = results["summary"]["split"][mine]["minus_greedy"]["final_trace"]
    print(f"Trace, less greedy's: {difference['mean']:+.1f} ± {difference['ci95']:.1f}")
