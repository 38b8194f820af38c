"""The `fanline` command line. Each module parses a command's options, calls `pipeline.ops` and prints the report."""
