-- Operations on a batch of rows, each a fingerprint and what follows it.
-- ARGV[2] is the bucket count that the caller assumed, ARGV[3] the rows end to end, and ARGV[4]
-- whether entries may be added. KEYS[2 + n] is the bucket of row n.

-- The mean size of a bucket. One that awaits its split holds twice as many, which still
-- leaves room below the 128 entries up to which Redis keeps a hash compact.
local LOAD = 42

-- Call visit(key, fingerprint, rest of the row, stored value, its claim) for every row.
local function batch(visit, result)
  local rows, count = ARGV[3], #KEYS - 2
  if tonumber(ARGV[2]) ~= buckets then return {'stale', 0} end
  if ARGV[4] == '1' and entries + count > buckets * LOAD then
    return {'full', math.ceil((entries + count) / LOAD)}
  end
  local width = #rows / count
  for n = 1, count do
    local key, at = KEYS[n + 2], (n - 1) * width
    local fingerprint = sub(rows, at + 1, at + 16)
    local value, claim = call('HGET', key, fingerprint), nil
    if value then value, claim = unclaimed(value) end
    visit(key, fingerprint, sub(rows, at + 17, at + width), value, claim)
  end
  return {'done', result and result() or 0}
end

local function is_delivered(value)
  return value and sub(value, 8, 12) ~= UNDELIVERED
end

-- Count an entry that is about to be written as delivered.
local function count_in(value)
  if not value then entries = entries + 1 end
  if not is_delivered(value) then items = items + 1 end
  dirty = true
end

-- Replies with a letter a row: n(ew), c(hanged) or s(een).
function ops.check()
  local claiming, run, expired_by, refresh = ARGV[4] == '1', ARGV[5], now - ARGV[6], ARGV[7] == '1'
  local letters = {}
  return batch(function(key, fingerprint, digest, value, claim)
    local seen, delivered = 0, 0
    if value then seen, delivered = times(value) end
    local known = delivered > 0 and (seen > expired_by or delivered > expired_by)
    local letter = known and 'c' or 'n'
    if claim ~= run and (known and sub(value, 13) == digest or is_alive(claim)) then
      letter = 's'
      if known and refresh then
        call('HSET', key, fingerprint, stamp() .. sub(value, 8) .. (claim or ''))
      end
    elseif claiming and claim ~= run then
      call('HSET', key, fingerprint, stamp() .. (known and sub(value, 8) or UNDELIVERED) .. run)
      if not value then entries = entries + 1 end
      if delivered > 0 and not known then items = items - 1 end
    end
    letters[#letters + 1] = letter
  end, function() return table.concat(letters) end)
end

function ops.record()
  local run, delivered = ARGV[5], pack5(floor(now / 10000))
  return batch(function(key, fingerprint, digest, value, claim)
    if claim == run then
      call('HSET', key, fingerprint, sub(value, 1, 7) .. delivered .. digest)
    else
      call('HSET', key, fingerprint, stamp() .. delivered .. digest .. (claim or ''))
    end
    count_in(value)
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

function ops.put()
  return batch(function(key, fingerprint, new, value, claim)
    local seen, delivered = times(new)
    if value then
      local old_seen, old_delivered = times(value)
      new = sub(seen > old_seen and new or value, 1, 7)
        .. sub(delivered > old_delivered and new or value, 8)
    end
    call('HSET', key, fingerprint, new .. (claim or ''))
    count_in(value)
  end)
end
