"""What every layer shares: types, limits, files, memory and wording."""
