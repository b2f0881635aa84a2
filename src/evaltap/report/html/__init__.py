"""The templates that the dashboard and the shareable report are both made from."""
