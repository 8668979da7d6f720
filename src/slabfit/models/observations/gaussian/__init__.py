"""A response that is its regression mean plus an error."""
