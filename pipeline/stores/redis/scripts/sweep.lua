-- Removes the copies that a look saw, and none that came since, from each window whose marker is unchanged.
-- ARGV, for each key: how many values follow, the marker, and each member with its copies.
-- Returns the places of the other keys.
local changed, at = {}, 1
for i, key in ipairs(KEYS) do
  local marker, last = ARGV[at + 1], at + ARGV[at]
  if marker_of(key) == marker then
    for j = at + 2, last, 2 do call('LREM', key, ARGV[j + 1], ARGV[j]) end
    call('LSET', key, '0', revised(marker, ''))
  else
    changed[#changed + 1] = i
  end
  at = last + 1
end
return changed
