"""Orders the work, runs it, resumes it and scores it."""
