"""GitHub, as an App."""
