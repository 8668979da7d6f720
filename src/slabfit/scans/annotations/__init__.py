"""Prior weights that a scan learns from its own signals."""
