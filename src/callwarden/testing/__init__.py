"""A kit for testing code that uses callwarden."""
