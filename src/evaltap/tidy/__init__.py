"""What may be deleted from the store, and deleting it."""
