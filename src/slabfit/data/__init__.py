"""From files, frames and a formula to a checked design."""
