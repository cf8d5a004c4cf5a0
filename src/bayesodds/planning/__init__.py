"""Plan a study before it is run: design analysis, calibration and model recovery."""
