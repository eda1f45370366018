"""Reading the settings of a command, from its arguments and from files."""
