"""The one way to make and to rewrite a graph. Readers and passes both use it."""
