-- Finds members in lists. ARGV: members. For each list that holds any, returns the key's index and the marker,
-- then each member that it holds with its number of copies.
local found = {}

-- A few members are looked up one by one. For many, it is cheaper to read the list.
local function copies_in(key)
  local copies = {}
  if #ARGV > 12 then
    for _, member in ipairs(call('LRANGE', key, '1', '-1')) do copies[member] = (copies[member] or 0) + 1 end
  else
    for _, member in ipairs(ARGV) do copies[member] = #call('LPOS', key, member, 'COUNT', '0') end
  end
  return copies
end

for i, key in ipairs(KEYS) do
  local copies, held = copies_in(key), {}
  for _, member in ipairs(ARGV) do
    if (copies[member] or 0) > 0 then held[#held + 1] = {member, copies[member]} end
  end
  if #held > 0 then found[#found + 1] = {i, marker_of(key), held} end
end
return found
