"""Labels and costs for Gymnasium's own simulators."""
