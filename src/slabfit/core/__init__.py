"""What error models and terms are built on."""
