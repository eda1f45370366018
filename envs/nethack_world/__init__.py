"""NetHack and MiniHack, from the ``nle`` package."""
