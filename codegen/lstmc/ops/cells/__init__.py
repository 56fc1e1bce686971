"""The kinds of cell, a file each."""
