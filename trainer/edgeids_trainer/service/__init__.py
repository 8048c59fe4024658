"""The trainer as a service: intake, the store, retraining and publishing."""
