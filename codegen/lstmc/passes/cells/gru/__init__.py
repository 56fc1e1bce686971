"""How to know a GRU in written-out arithmetic: its blend, and the rest of its step."""
