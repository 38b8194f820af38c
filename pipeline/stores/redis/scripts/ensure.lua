-- Adds a member to each window that exists and lacks it. Where it is present, a new revision keeps a removal
-- under way from taking it. ARGV: cap, member. Returns the places of absent keys.
local cap, member, absent = tonumber(ARGV[1]), ARGV[2], {}
for i, key in ipairs(KEYS) do
  local marker = marker_of(key)
  if not marker then
    absent[#absent + 1] = i
  elseif call('LPOS', key, member, 'RANK', '-1') then
    call('LSET', key, '0', revised(marker, ''))
  elseif newer(member, floor_of(marker)) then
    local size = call('RPUSH', key, member)
    if size > cap then trim(key, size, cap, member) end
  end
end
return absent
