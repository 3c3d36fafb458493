"""From a plan to the engine's arrays, and how they grow during a run."""
