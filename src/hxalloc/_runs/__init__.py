"""Many simulations: the runner, the store, and statistics."""
