"""The error models, one to a file."""
