"""The nouns, errors and content hashes that every other folder shares. No I/O."""
