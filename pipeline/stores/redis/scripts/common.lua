-- Shared by every script. A window is a list: a marker, then entries in about the order in which they came.
-- A marker is: 'B' (building) or 'C' (complete), a 12-byte token, an 8-byte epoch, a 4-byte revision, then
-- the floor if any. While the marker stays the same, the list has only grown at its end.
local call, read = redis.call, struct.unpack

local function token_of(marker) return marker:sub(2, 13) end
local function floor_of(marker) return marker:sub(26) end
local function marker_of(key) return call('LINDEX', key, '0') end

-- Compares bytes as numbers, since `<` on strings follows the server's locale. '' is no floor at all.
local function newer(a, b)
  if #a ~= #b then return #a > #b end
  for at = 1, #a, 4 do
    local x, y = read('>I4', a, at), read('>I4', b, at)
    if x ~= y then return x < y end
  end
  return false
end

local function higher(a, b) return newer(a, b) and a or b end

-- The marker's next revision, with its floor raised to `floor`. A list that has lost its marker stops no worker.
local function revised(marker, floor)
  local revision = struct.pack('>I4', #marker < 25 and 0 or (read('>I4', marker, 22) + 1) % 2 ^ 32)
  return marker:sub(1, 21) .. revision .. higher(floor, floor_of(marker))
end

-- The entries that a trim leaves: with the marker, seven eighths of the cap.
local function kept_of(cap) return cap - math.floor(cap / 8) - 1 end

-- Merges `more`, from its place `first` on, into a window. Leaves the newest entries, each once and in order.
local function rewrite(key, cap, floor, more, first)
  local members = call('LRANGE', key, '0', '-1')
  local marker, entries, ranks = members[1], {}, {}
  floor = higher(floor, floor_of(marker))
  for list, start in pairs({[members] = 2, [more] = first}) do
    for i = start, #list do
      local entry = list[i]
      if not ranks[entry] and newer(entry, floor) then
        entries[#entries + 1], ranks[entry] = entry, read('>I8', entry)
      end
    end
  end
  table.sort(entries, function(a, b) return ranks[a] < ranks[b] or ranks[a] == ranks[b] and newer(a, b) end)
  local count = #entries < cap and #entries or kept_of(cap)
  call('LSET', key, '0', revised(marker, entries[count + 1] or floor))
  call('LTRIM', key, '0', '0')
  for i = count, 1, -1 do call('RPUSH', key, entries[i]) end
end

-- Drops what came first to a window that `latest` has taken over its cap, unless that would lose a newer entry.
local function trim(key, size, cap, latest)
  local dropped = call('LPOP', key, size - kept_of(cap))
  local newest, least = nil, math.huge
  for i = #dropped, 2, -1 do
    local rank = read('>I8', dropped[i])
    if rank < least or rank == least and newer(dropped[i], newest) then newest, least = dropped[i], rank end
  end
  if newer(latest, newest) then return call('LPUSH', key, revised(dropped[1], newest)) end
  call('LPUSH', key, dropped[1])
  rewrite(key, cap, '', dropped, 2)
end

-- Merges ARGV from `first` on (newest first) into a window, with the floor and expiry of their query.
local function fill(key, marker, cap, floor, expires_ms, first)
  if newer(ARGV[first] or floor, floor_of(marker)) then rewrite(key, cap, floor, ARGV, first) end
  if expires_ms ~= '' then call('PEXPIREAT', key, expires_ms, 'LT') end
end
