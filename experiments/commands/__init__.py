"""What the commands of one file do. ``experiments/NAME.py`` holds each one's usage."""
