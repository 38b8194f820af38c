"""The textbook recipe: pipelined ZADD and ZREMRANGEBYRANK, through the same client library as Fanline.

It is handed its jobs, each a post with its followers, in memory and for free: no Postgres, no Debezium,
no Kafka, no check that the post still exists, no skipping of inactive users and no events.
"""

import itertools
import time

import redis

from pipeline.domain.batches import slices

CAP = 128
FEEDS_PER_ROUND_TRIP = 500  # the fastest of 100, 200 and 500


class Recipe:
    def __init__(self, url, prefix):
        self._redis, self._prefix = redis.Redis.from_url(url, protocol=2), f"{prefix}:recipe:"
        self._ids = itertools.count(1879040339211456512, 1 << 22)  # time-ordered 64-bit ids

    def fill(self, users):
        entries = {next(self._ids): int(time.time() * 1000) - CAP + n for n in range(CAP)}
        self._redis.zadd(f"{self._prefix}full", entries)
        for some in slices(users, FEEDS_PER_ROUND_TRIP):
            pipeline = self._redis.pipeline(transaction=False)
            for user in some:
                pipeline.copy(f"{self._prefix}full", f"{self._prefix}{user}")
            pipeline.execute()
        self.rate([users])  # a full feed's first insert converts its encoding, which is not the recipe's steady cost

    def rate(self, audiences):
        """Write one post to each audience, and return the inserts per second."""
        started = time.perf_counter()
        for followers in audiences:
            entry = {next(self._ids): int(time.time() * 1000)}
            for some in slices(followers, FEEDS_PER_ROUND_TRIP):
                pipeline = self._redis.pipeline(transaction=False)
                for user in some:
                    key = f"{self._prefix}{user}"
                    pipeline.zadd(key, entry)
                    pipeline.zremrangebyrank(key, 0, -(CAP + 1))
                pipeline.execute()
        return sum(map(len, audiences)) / (time.perf_counter() - started)

    def used_memory(self):
        return self._redis.info("memory")["used_memory"]

    def clear(self):
        for keys in slices(list(self._redis.scan_iter(f"{self._prefix}*", count=10_000)), FEEDS_PER_ROUND_TRIP):
            self._redis.delete(*keys)
