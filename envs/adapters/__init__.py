"""Adapters between our tasks and other libraries' interfaces."""
