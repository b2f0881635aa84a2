"""A run's stages on Ray's workers. The pipeline, the store and every limit stay with the driver."""
