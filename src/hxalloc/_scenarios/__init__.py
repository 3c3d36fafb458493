"""One scenario: its file, its placed jobs, and analysing or simulating it."""
