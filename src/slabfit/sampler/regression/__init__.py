"""Where Gram matrices come from: the candidates, and the effects that are integrated out."""
