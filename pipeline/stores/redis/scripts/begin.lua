-- Creates a list (and its pull list, the second key) so that it receives writes while its query runs.
-- A list that another reader has begun since is kept. ARGV: the token to replace, a new marker, a TTL in ms.
-- Returns the marker in force.
local marker = marker_of(KEYS[1])
if marker and token_of(marker) ~= ARGV[1] and token_of(marker):sub(1, 4) == ARGV[2]:sub(2, 5)
    and token_of(marker_of(KEYS[#KEYS]) or '') == token_of(marker) then
  return marker
end
-- The outdated list is deleted only once a write has shown that Redis has the memory for a new one.
call('RPUSH', KEYS[1], ARGV[2])
for _, key in ipairs(KEYS) do
  call('DEL', key)
  call('RPUSH', key, ARGV[2])
  call('PEXPIRE', key, ARGV[3])
end
return ARGV[2]
