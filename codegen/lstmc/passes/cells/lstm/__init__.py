"""How to know an LSTM in written-out arithmetic: its step, and its projection."""
