"""Model development inside a document: control streams and data sets as Python values."""
