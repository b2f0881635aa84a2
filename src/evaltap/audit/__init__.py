"""Whether a run is evidence enough for a release, and the archive that holds that evidence."""
