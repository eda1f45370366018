"""Rewards whose soundness is known, on which the audit is measured."""
