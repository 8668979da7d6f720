"""A posterior's draws, and what follows from them on any rows."""
