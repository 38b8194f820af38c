"""Live feeds: one tail of the feed-update events for each process, shared by every open stream."""
