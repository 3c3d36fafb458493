"""From a scenario to flat arrays, through the compiled engine, to a result."""
