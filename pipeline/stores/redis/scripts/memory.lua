-- Returns the bytes that a key takes.
return call('MEMORY', 'USAGE', KEYS[1])
