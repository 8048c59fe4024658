"""The detectors, and the pipeline that turns their findings into incidents."""
