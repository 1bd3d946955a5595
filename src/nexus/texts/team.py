"""The dashboard, and what is said where workers act together."""
