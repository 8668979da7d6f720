"""The five proofs, run over one table of pieces."""
