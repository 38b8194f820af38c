-- Shared by every script. A window is a sorted set: one marker with the lowest score, then entries
-- with a tombstone (a negative score), then the rest at score 0, newest first.
-- A marker is: 'B' (building) or 'C' (complete), a 12-byte token, an 8-byte epoch, then the floor if any.
local call = redis.call
local MARKER_SCORE = '-9007199254740992'

local function token_of(marker) return marker:sub(2, 13) end
local function floor_of(marker) return marker:sub(22) end
local function marker_of(key) return call('ZRANGE', key, '0', '0')[1] end

-- Compares bytes as numbers, since `<` on strings follows the server's locale. '' is no floor at all.
local function newer(a, b)
  if a == '' or b == '' then return b == '' and a ~= '' end
  for i = 1, #a do
    local x, y = a:byte(i), b:byte(i) or -1
    if x ~= y then return x < y end
  end
  return false
end

-- Never lets the set grow past its size, nor become empty, which would drop its TTL.
local function replace_marker(key, size, old, new)
  if old == new then return end
  if size > 1 then call('ZREM', key, old) end
  call('ZADD', key, MARKER_SCORE, new)
  if size == 1 then call('ZREM', key, old) end
end

local function raise_floor(key, size, floor)
  local marker = marker_of(key)
  if not newer(floor, floor_of(marker)) then return floor_of(marker) end
  replace_marker(key, size, marker, marker:sub(1, 21) .. floor)
  return floor
end

-- Drops the last eighth of a full window. Returns the new size and floor.
local function trim(key, size, cap)
  local kept = cap - math.floor(cap / 8)
  local first = call('ZRANGE', key, kept - size, kept - size, 'WITHSCORES')
  local floor = first[1]
  if first[2] ~= '0' then
    for _, entry in ipairs(call('ZRANGE', key, kept, '-1')) do
      if newer(entry, floor) then floor = entry end
    end
  end
  call('ZREMRANGEBYRANK', key, kept, '-1')
  return kept, raise_floor(key, kept, floor)
end

-- Merges ARGV from `first` on (newest first) into a window, with the floor and expiry of their query.
local function fill(key, size, cap, floor, expires_ms, first)
  floor = raise_floor(key, size, floor)
  for i = first, #ARGV do
    if not newer(ARGV[i], floor) then break end
    if size >= cap then size, floor = trim(key, size, cap) end
    size = size + call('ZADD', key, '0', ARGV[i])
  end
  if expires_ms ~= '' then call('PEXPIREAT', key, expires_ms, 'LT') end
end
