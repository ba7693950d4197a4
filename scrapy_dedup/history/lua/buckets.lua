-- Operations on whole buckets.

local function each_entry(visit)
  for k = 3, #KEYS do
    local all = call('HGETALL', KEYS[k])
    for i = 1, #all, 2 do visit(KEYS[k], all[i], unclaimed(all[i + 1])) end
  end
end

function ops.scan()
  local found = {}
  each_entry(function(_, fingerprint, value)
    if is_delivered(value) then found[#found + 1] = fingerprint .. value end
  end)
  return found
end

function ops.sweep()
  local expired_by, seen_before, since = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
  local before = items
  each_entry(function(key, fingerprint, value, claim)
    local seen, delivered = times(value)
    if delivered == 0 then
      if not is_alive(claim) then remove(key, fingerprint) end
    elseif seen <= expired_by and delivered <= expired_by or seen < seen_before
        or delivered >= since then
      undeliver(key, fingerprint, value, claim)
    end
  end)
  -- Empty buckets take time too, so the work is counted in buckets.
  return {(#KEYS - 2) * LOAD, before - items}
end

local function fill(key, fields)
  for i = 1, #fields, 2000 do -- unpack() has a limit
    call('HSET', key, unpack(fields, i, math.min(i + 1999, #fields)))
  end
end

-- Add buckets. The keys come in pairs: a bucket, and the new one that takes the fingerprints
-- in which the bit ARGV[3] is set. Both are written afresh, which keeps them compact.
function ops.split()
  if tonumber(ARGV[2]) ~= buckets then return 0 end
  local bit = tonumber(ARGV[3])
  save() -- only a script's first write is checked against maxmemory
  for k = 3, #KEYS, 2 do
    local all, halves = call('HGETALL', KEYS[k]), {[0] = {}, {}}
    for i = 1, #all, 2 do
      local a, b, c, d = byte(all[i], 1, 4)
      local half = halves[floor((((a * 256 + b) * 256 + c) * 256 + d) / bit) % 2]
      local n = #half
      half[n + 1], half[n + 2] = all[i], all[i + 1]
    end
    call('DEL', KEYS[k], KEYS[k + 1])
    fill(KEYS[k], halves[0])
    fill(KEYS[k + 1], halves[1])
    buckets, dirty = buckets + 1, true
  end
  return 0
end
