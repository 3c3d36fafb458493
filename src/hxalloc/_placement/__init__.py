"""Which nodes a job gets, and then which rank goes on which node."""
