"""The dashboard: a local server of the store's pages."""
