-- Completes a window, if it and its pull list (the second key) still hold the builder's token.
-- ARGV: cap, token, epoch, floor, expiry, the number of pulled authors, those authors, entries.
local key, token, pulled = KEYS[1], ARGV[2], tonumber(ARGV[6])
local marker = marker_of(key)
if not marker or marker:sub(1, 13) ~= 'B' .. token or token_of(marker_of(KEYS[#KEYS]) or '') ~= token then
  return 0
end
for i = 7, 6 + pulled do call('ZADD', KEYS[2], '0', ARGV[i]) end
local size = call('ZCARD', key)
replace_marker(key, size, marker, 'C' .. token .. ARGV[3] .. floor_of(marker))
fill(key, size, tonumber(ARGV[1]), ARGV[4], ARGV[5], 7 + pulled)
return 1
