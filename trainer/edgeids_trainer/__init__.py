"""The trainer: recipes, export, evaluation, retraining, aggregation and the console."""
