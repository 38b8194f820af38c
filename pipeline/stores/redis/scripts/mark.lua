-- Puts a tombstone on members. ARGV: tombstone, members. Returns the key's and member's place for each,
-- even one that bears this tombstone already: a call is sent again if its reply was lost.
local marked = {}
for i, key in ipairs(KEYS) do
  if #ARGV == 2 or call('EXISTS', key) == 1 then
    for j = 2, #ARGV do
      if call('ZSCORE', key, ARGV[j]) then
        call('ZADD', key, 'XX', ARGV[1], ARGV[j])
        marked[#marked + 1] = {i, j - 1}
      end
    end
  end
end
return marked
