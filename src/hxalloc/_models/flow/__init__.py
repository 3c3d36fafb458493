"""The flow model: every message under way is a flow, and flows share links max-min fairly."""
