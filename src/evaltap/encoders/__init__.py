"""Small local models on onnxruntime: entailment and sentence embeddings. They need the `models` extra."""
