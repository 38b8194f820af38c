-- Puts a tombstone on members. ARGV: tombstone, members. Returns the key's and member's place for each,
-- even one that bears this tombstone already: a call is sent again if its reply was lost.
local marked, places = {}, {}
for j = 2, #ARGV do places[ARGV[j]] = j - 1 end

-- A few members are looked up one by one. For many, it is cheaper to read the window.
local function members_among(key)
  if #ARGV > 12 then return call('ZRANGE', key, '1', '-1') end
  local found = {}
  for j = 2, #ARGV do
    if call('ZSCORE', key, ARGV[j]) then found[#found + 1] = ARGV[j] end
  end
  return found
end

for i, key in ipairs(KEYS) do
  for _, member in ipairs(members_among(key)) do
    if places[member] then
      call('ZADD', key, 'XX', ARGV[1], member)
      marked[#marked + 1] = {i, places[member]}
    end
  end
end
return marked
