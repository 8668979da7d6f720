"""What a user asks of a posterior."""
