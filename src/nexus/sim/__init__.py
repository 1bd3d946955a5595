"""Local stand-ins for GitHub and the model, for the demo and the tests. The daemon never imports them."""
