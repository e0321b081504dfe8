"""A fit shown to people."""
