-- Operations on a batch of rows, each a fingerprint and what follows it.
-- ARGV[2] is the bucket count that the caller assumed, ARGV[3] the rows end to end, and ARGV[4]
-- whether entries may be added. Each row has its bucket among the keys, in order.

-- The mean size of a bucket. One that awaits its split holds twice as many, which still
-- leaves room below the 128 entries up to which Redis keeps a hash compact.
local LOAD = 42

-- Call visit(key, fingerprint, rest of the row, stored value, its claim, row number) for every row.
local function batch(visit, result)
  local rows, count = ARGV[3], #KEYS - FIXED_KEYS
  if tonumber(ARGV[2]) ~= buckets then return {'stale', 0} end
  if ARGV[4] == '1' and entries + count > buckets * LOAD then
    return {'full', math.ceil((entries + count) / LOAD)}
  end
  local width = #rows / count
  for n = 1, count do
    local key, at = KEYS[FIXED_KEYS + n], (n - 1) * width
    local fingerprint = sub(rows, at + 1, at + 16)
    local value, claim = call('HGET', key, fingerprint), nil
    if value then value, claim = unclaimed(value) end
    visit(key, fingerprint, sub(rows, at + 17, at + width), value, claim, n)
  end
  return {'done', result and result() or 0}
end

-- Count an entry that is about to be written as delivered.
local function count_in(value)
  if not value then entries = entries + 1 end
  if not is_delivered(value) then items = items + 1 end
  dirty = true
end

-- Replies with a letter for each row: see Answer in base.py.
function ops.check()
  local claiming, run = ARGV[4] == '1', ARGV[5]
  local expired_by, refresh, shape = now - ARGV[6], ARGV[7] == '1', ARGV[8]
  local letters = {}
  return batch(function(key, fingerprint, digest, value, claim, n)
    local seen, delivered = 0, 0
    if value then seen, delivered = times(value) end
    local known = delivered > 0 and (seen > expired_by or delivered > expired_by)
    letters[n] = known and 'c' or 'n'
    if claim == run then return end

    local unchanged = known and sub(value, 13) == digest
    if unchanged or is_alive(claim) then
      letters[n] = unchanged and 's' or 'h'
      if unchanged and shape ~= '' and shape_of(fingerprint) ~= shape then letters[n] = 'b' end
      if known and refresh then
        call('HSET', key, fingerprint, next_seen() .. sub(value, 8) .. (claim or ''))
      end
    elseif claiming then
      call('HSET', key, fingerprint, next_seen() .. (known and sub(value, 8) or UNDELIVERED) .. run)
      if not value then entries = entries + 1 end
      if delivered > 0 and not known then
        items = items - 1
        set_details(fingerprint, nil)
      end
    end
  end, function() return table.concat(letters) end)
end

-- The details of the rows, if any, follow ARGV[6].
function ops.record()
  local run, delivered = ARGV[5], pack5(floor(ARGV[6] / 10000))
  return batch(function(key, fingerprint, digest, value, claim, n)
    if claim == run then
      call('HSET', key, fingerprint, sub(value, 1, 7) .. delivered .. digest)
    else
      call('HSET', key, fingerprint, next_seen() .. delivered .. digest .. (claim or ''))
    end
    set_details(fingerprint, ARGV[6 + n])
    count_in(value)
  end)
end

-- A row holds the expected digest, and then the new one. The details follow ARGV[5].
function ops.amend()
  local run = ARGV[5]
  return batch(function(key, fingerprint, digests, value, claim, n)
    local expected, digest = sub(digests, 1, #digests / 2), sub(digests, #digests / 2 + 1)
    if not is_delivered(value) then return end
    if claim ~= run and sub(value, 13) ~= expected then return end
    if claim == run then claim = nil end
    call('HSET', key, fingerprint, sub(value, 1, 12) .. digest .. (claim or ''))
    if ARGV[5 + n] ~= '' then set_details(fingerprint, ARGV[5 + n]) end
  end)
end

function ops.release()
  return batch(function(key, fingerprint, _, value, claim)
    if claim ~= ARGV[5] then return end
    if is_delivered(value) then call('HSET', key, fingerprint, value) else remove(key, fingerprint) end
  end)
end

function ops.forget()
  local before = items
  return batch(function(key, fingerprint, _, value, claim)
    if is_delivered(value) then
      undeliver(key, fingerprint, value, claim)
    elseif value and not is_alive(claim) then
      remove(key, fingerprint)
    end
  end, function() return before - items end)
end

function ops.get()
  local found = {}
  return batch(function(_, fingerprint, _, value)
    if is_delivered(value) then found[#found + 1] = fingerprint .. value end
  end, function() return found end)
end

-- The details of the rows, if any, follow ARGV[4].
function ops.put()
  return batch(function(key, fingerprint, new, value, claim, n)
    local seen, delivered = times(new)
    local old_seen, old_delivered = 0, 0
    if value then old_seen, old_delivered = times(value) end
    local sighting = sub(seen >= old_seen and new or value, 1, 7)
    local delivery = sub(delivered > old_delivered and new or value, 8)
    call('HSET', key, fingerprint, sighting .. delivery .. (claim or ''))
    if delivered > old_delivered then set_details(fingerprint, ARGV[4 + n]) end
    count_in(value)
  end)
end
