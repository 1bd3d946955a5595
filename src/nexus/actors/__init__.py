"""The tree's leaves: thin loops over the packages below them."""
