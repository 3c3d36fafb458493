"""Readers of recorded traffic: matrices, and schedules with their dependencies."""
