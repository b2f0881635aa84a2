"""The ways to call an app, one file for each kind."""
