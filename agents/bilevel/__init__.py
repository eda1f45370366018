"""The outer loop, which teaches a reward by the learner's gradients."""
