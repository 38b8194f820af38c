-- Completes a list, if it and its pull list (the second key) still hold the builder's token.
-- ARGV: cap, token, epoch, floor, expiry, the number of pulled authors, those authors, entries.
local key, token, pulled = KEYS[1], ARGV[2], tonumber(ARGV[6])
local marker = marker_of(key)
if not marker or marker:sub(1, 13) ~= 'B' .. token or token_of(marker_of(KEYS[#KEYS]) or '') ~= token then
  return 0
end
local listed = {}
for _, author in ipairs(call('LRANGE', KEYS[#KEYS], '1', '-1')) do listed[author] = true end
for i = 7, 6 + pulled do
  if not listed[ARGV[i]] then call('RPUSH', KEYS[2], ARGV[i]) end
end
call('LSET', key, '0', 'C' .. token .. ARGV[3] .. marker:sub(22))
fill(key, marker, tonumber(ARGV[1]), ARGV[4], ARGV[5], 7 + pulled)
return 1
