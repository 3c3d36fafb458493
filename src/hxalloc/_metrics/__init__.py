"""What a placement is like, without simulating it: distances, loads by link, bandwidths."""
