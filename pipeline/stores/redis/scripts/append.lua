-- Adds an entry to each list that exists, without looking for it there. ARGV: cap, entry.
-- Returns the indexes of absent keys.
local cap, entry, keys, absent = tonumber(ARGV[1]), ARGV[2], KEYS, {}
for i = 1, #keys do
  local size = call('RPUSHX', keys[i], entry)
  if size == 0 then
    absent[#absent + 1] = i
  elseif size > cap then
    trim(keys[i], size, cap, entry)
  end
end
return absent
