"""Polling loops on two GitHub libraries, written as their documentation suggests."""
