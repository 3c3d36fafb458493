"""The fabric and its kinds, routings, and machine files."""
