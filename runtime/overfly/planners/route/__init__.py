"""The default planner: scout from high up, then fly a low tour of what is worth inspecting."""

from overfly.planners.route.planner import Route

__all__ = ["Route"]
