"""Input beyond these limits is refused. Each is far above real use."""

MEBIBYTE = 1024 * 1024

MAX_FILE_BYTES = 1024 * MEBIBYTE
MAX_YAML_BYTES = 64 * MEBIBYTE
MAX_BODY_BYTES = 64 * MEBIBYTE  # one output, request or reply
MAX_NESTING = 100
MAX_CASES = 5_000_000
MAX_REPEATS = 1_000
MAX_CONCURRENCY = 1_024
