"""A file for each kind of encoding of weights. `ops/precision.py` has the table of them."""
