"""Errors, files, units, seeds and users' code."""
