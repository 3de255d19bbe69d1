"""Errors, settings, hashing and kernel compilation."""
