"""The HTTP API, which `fanline serve` runs."""
