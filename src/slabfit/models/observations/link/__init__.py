"""What the families with a link function share."""
