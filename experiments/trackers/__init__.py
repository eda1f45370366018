"""Where a run's metrics are logged."""
