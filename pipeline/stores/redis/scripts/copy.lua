-- Merges a query's result into each window that exists. ARGV: cap, floor, expiry, entries.
for _, key in ipairs(KEYS) do
  local size = call('ZCARD', key)
  if size > 0 then fill(key, size, tonumber(ARGV[1]), ARGV[2], ARGV[3], 4) end
end
return {}
