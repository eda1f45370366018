"""Language models that label captions, and the cache of their labels."""
