"""PyTorch weights without a graph."""
