"""The agent's side of retraining: labels, samples and model updates."""
