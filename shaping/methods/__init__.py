"""The shaping methods. Each family is a package, and imports no other family."""
