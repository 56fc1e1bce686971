"""Users' arrays, WAV and CSV files, as calls of a model."""
