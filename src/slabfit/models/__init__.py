"""What is observed, the errors and the terms, and how they join into a posterior."""
