"""Small tools that know nothing of reward shaping."""
