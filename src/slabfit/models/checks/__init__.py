"""Whether the model suits the data. A check is one function from `Evidence` to a `Verdict`."""
