"""lstmc's own graph format."""
