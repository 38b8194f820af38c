-- Merges a query's result into each list that exists. ARGV: cap, floor, expiry, entries.
for _, key in ipairs(KEYS) do
  local marker = marker_of(key)
  if marker then fill(key, marker, tonumber(ARGV[1]), ARGV[2], ARGV[3], 4) end
end
return {}
