"""The `nexus` command. It imports little, so that it starts fast."""
