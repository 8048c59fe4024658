"""The recipes' neural networks: pre-training, fitting and quantization."""
