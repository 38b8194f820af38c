-- Turns each window of layout 1 into a list. That is a sorted set: a marker without a revision, then the members.
for _, key in ipairs(KEYS) do
  if call('TYPE', key).ok == 'zset' then
    local members, expires_ms = call('ZRANGE', key, '0', '-1'), call('PEXPIRETIME', key)
    call('DEL', key)
    call('RPUSH', key, members[1]:sub(1, 21) .. '\0\0\0\0' .. members[1]:sub(22))
    for i = #members, 2, -1 do call('RPUSH', key, members[i]) end
    call('PEXPIREAT', key, string.format('%d', expires_ms))
  end
end
return {}
