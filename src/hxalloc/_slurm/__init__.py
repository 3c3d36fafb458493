"""Placement through an unmodified Slurm: rules for a whole site, and a wrapper for one user."""
