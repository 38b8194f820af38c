-- Removes whatever still bears a tombstone. ARGV: tombstone.
for _, key in ipairs(KEYS) do call('ZREMRANGEBYSCORE', key, ARGV[1], ARGV[1]) end
return {}
