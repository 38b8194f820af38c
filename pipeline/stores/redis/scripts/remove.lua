-- Removes the copies that find.lua saw, and none that came since, from each list whose marker is unchanged.
-- ARGV, for each key: how many values follow, the marker, and each member with its copies.
-- Returns the indexes of the other keys.
local changed, at = {}, 1

-- A few members are removed one by one. For many, it is cheaper to write the list anew.
local function remove(key, first, last)
  if last - first < 24 then
    for j = first, last, 2 do call('LREM', key, ARGV[j + 1], ARGV[j]) end
    return
  end
  local copies, kept = {}, {}
  for j = first, last, 2 do copies[ARGV[j]] = tonumber(ARGV[j + 1]) end
  for _, member in ipairs(call('LRANGE', key, '1', '-1')) do
    if (copies[member] or 0) > 0 then copies[member] = copies[member] - 1 else kept[#kept + 1] = member end
  end
  refill(key, kept)
end

for i, key in ipairs(KEYS) do
  local marker, last = ARGV[at + 1], at + ARGV[at]
  if marker_of(key) == marker then
    remove(key, at + 2, last)
    call('LSET', key, '0', revised(marker, ''))
  else
    changed[#changed + 1] = i
  end
  at = last + 1
end
return changed
