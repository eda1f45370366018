"""The figures, animations and tables that the commands write."""
