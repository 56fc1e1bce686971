"""How to know an LSTM in written-out arithmetic: its step, its normalisation and its projection."""
