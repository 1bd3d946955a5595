"""nexus: run sandboxed coding agents from GitHub comments."""
