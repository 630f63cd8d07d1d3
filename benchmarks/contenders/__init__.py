"""One script per library. Each runs in that library's environment, as one timed process."""
