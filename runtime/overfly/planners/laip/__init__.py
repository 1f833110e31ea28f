"""Learned Adaptive Inspection Paths (Matloob et al.): a table of Q-values that steps from tile to tile."""
