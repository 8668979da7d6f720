"""From a design to a posterior, once or again."""
