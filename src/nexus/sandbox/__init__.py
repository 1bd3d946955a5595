"""Where workers run, and the only ways in and out."""
