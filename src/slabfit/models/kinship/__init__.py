"""Relatives: the polygenic term, and sampling it on rotated rows."""
