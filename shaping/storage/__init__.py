"""Stored formats: archives of arrays, the cache and demonstrations."""
