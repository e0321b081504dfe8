"""Raw columns to small integer codes, once."""
