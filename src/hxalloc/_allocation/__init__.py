"""Where jobs go: strategies, the placer, and the metrics of a placement."""
