"""Guards: wrappers that make any shaper's reward harder to exploit."""
