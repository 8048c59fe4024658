"""The centre: recipes, export, evaluation, retraining, aggregation and the console."""
