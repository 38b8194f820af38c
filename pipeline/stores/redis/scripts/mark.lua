-- Puts a tombstone on members. ARGV: tombstone, members. Returns the key's and member's place for each.
local marked = {}
for i, key in ipairs(KEYS) do
  if #ARGV == 2 or call('EXISTS', key) == 1 then
    for j = 2, #ARGV do
      if call('ZADD', key, 'XX', 'CH', ARGV[1], ARGV[j]) == 1 then marked[#marked + 1] = {i, j - 1} end
    end
  end
end
return marked
