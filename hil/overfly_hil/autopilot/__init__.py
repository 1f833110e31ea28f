"""The built-in autopilot: a stand-in for PX4 that speaks MAVLink 2 and moves as PX4's quadrotor does."""

from overfly_hil.autopilot.builtin import BuiltinAutopilot
from overfly_hil.autopilot.server import Server, serve

__all__ = ["BuiltinAutopilot", "Server", "serve"]
