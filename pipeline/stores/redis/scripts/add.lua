-- Adds one member to each window that exists. ARGV: cap, member. Returns the places of absent keys.
local cap, member, keys, absent = tonumber(ARGV[1]), ARGV[2], KEYS, {}
for i = 1, #keys do
  local key = keys[i]
  local size = call('ZCARD', key)
  if size == 0 then
    absent[#absent + 1] = i
  else
    if size >= cap then trim(key, size, cap) end
    call('ZADD', key, '0', member)
  end
end
return absent
