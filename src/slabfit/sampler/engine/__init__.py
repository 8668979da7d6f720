"""The compiled loop, the chains, their history, and when to stop. It names no model and no move."""
