"""Small tasks: classic control, grid worlds, tables and games."""
