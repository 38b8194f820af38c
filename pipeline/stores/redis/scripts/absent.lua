-- Returns the indexes of absent keys.
local absent = {}
for i, key in ipairs(KEYS) do
  if call('EXISTS', key) == 0 then absent[#absent + 1] = i end
end
return absent
