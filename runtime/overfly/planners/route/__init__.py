"""The default planner: scout from high up, then fly a low tour of what is worth inspecting."""

from overfly.planners.route.planner import Route
from overfly.planners.route.walk import Walk

__all__ = ["Route", "Walk"]
