"""The shaper contract, and what methods of every family build on."""
