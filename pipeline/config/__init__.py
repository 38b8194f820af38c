"""The settings and the mapping, and loading them from the environment and a TOML file."""
