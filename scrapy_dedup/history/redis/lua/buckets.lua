-- Operations on whole buckets.

local function each_entry(key, visit)
  local all = call('HGETALL', key)
  for i = 1, #all, 2 do visit(all[i], unclaimed(all[i + 1])) end
end

-- A test of a delivered entry's times, from ARGV[2] to ARGV[5]: see Selection in base.py.
local function selection()
  local expired_by, seen_before = tonumber(ARGV[2]), tonumber(ARGV[3])
  local since, until_ = tonumber(ARGV[4]), tonumber(ARGV[5])
  return function(seen, delivered)
    return seen <= expired_by and delivered <= expired_by
      or seen < seen_before
      or delivered >= since and delivered <= until_
  end
end

function ops.scan()
  local is_selected, found = selection(), {}
  for k = FIXED_KEYS + 1, #KEYS do
    each_entry(KEYS[k], function(fingerprint, value)
      local seen, delivered = times(value)
      if delivered > 0 and is_selected(seen, delivered) then
        found[#found + 1] = fingerprint .. value
      end
    end)
  end
  return found
end

-- Replies with one string for each bucket. It holds the delivered entries end to end, each as
-- its fingerprint, the length of its value, the value and, if ARGV[2] asks, its shape.
function ops.dump()
  local with_shapes, dumps = ARGV[2] == '1', {}
  for k = FIXED_KEYS + 1, #KEYS do
    local rows = {}
    each_entry(KEYS[k], function(fingerprint, value)
      if not is_delivered(value) then return end
      local shape = with_shapes and shape_of(fingerprint) or ''
      rows[#rows + 1] = fingerprint .. char(#value) .. value .. shape
    end)
    dumps[#dumps + 1] = table.concat(rows)
  end
  return dumps
end

function ops.sweep()
  local is_selected, before = selection(), items
  for k = FIXED_KEYS + 1, #KEYS do
    each_entry(KEYS[k], function(fingerprint, value, claim)
      local seen, delivered = times(value)
      if delivered == 0 then
        if not is_alive(claim) then remove(KEYS[k], fingerprint) end
      elseif is_selected(seen, delivered) then
        undeliver(KEYS[k], fingerprint, value, claim)
      end
    end)
  end
  -- Empty buckets take time too, so the work is counted in buckets.
  return {(#KEYS - FIXED_KEYS) * LOAD, before - items}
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
  for k = FIXED_KEYS + 1, #KEYS, 2 do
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
