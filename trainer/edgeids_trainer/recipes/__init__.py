"""One module for each recipe, each with a `build(data)` that turns TrainingData into a FloatModel."""
