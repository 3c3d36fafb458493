"""Recovering a machine from its cabling."""
