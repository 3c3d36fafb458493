"""The two models that tell time, `packet` and `flow`. Each takes a plan and gives a result."""
