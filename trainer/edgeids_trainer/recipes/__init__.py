"""One module for each recipe, each with a `build(bench)` that gives a Draft."""
