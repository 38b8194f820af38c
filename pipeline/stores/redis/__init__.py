"""The cache in Redis: its keys, its client, and the reads and writes of cached lists."""
