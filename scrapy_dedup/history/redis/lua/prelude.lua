-- The files in this folder are joined into one script; ARGV[1] names the operation.
-- KEYS[1] holds the history's counters, KEYS[2] its runs and KEYS[3] its entries' details.
-- The other keys are buckets, or the bells of runs.
--
-- A bucket maps fingerprints to values:
--   seen       7 bytes  microseconds, unique within the history
--   delivered  5 bytes  hundredths of a second; zero if never
--   digest     8 bytes  only under a rule that watches, and once delivered
--   claim      6 bytes  only while a run has the item

local call, byte, char, sub, floor = redis.call, string.byte, string.char, string.sub, math.floor
local META, RUNS, DETAILS = KEYS[1], KEYS[2], KEYS[3]
local FIXED_KEYS = 3
local UNDELIVERED = '\0\0\0\0\0'
local ops = {}

local time = call('TIME')
local now = time[1] * 1000000 + time[2]

local stored = call('HMGET', META, 'buckets', 'entries', 'items', 'clock')
local buckets = tonumber(stored[1]) or 1
local entries = tonumber(stored[2]) or 0 -- with those that are only claimed
local items = tonumber(stored[3]) or 0
local clock = tonumber(stored[4]) or 0
local dirty = false
local has_details = call('EXISTS', DETAILS) == 1

-- Lua would print a large number with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local function save()
  call('HSET', META, 'buckets', digits(buckets), 'entries', digits(math.max(entries, 0)),
    'items', digits(math.max(items, 0)), 'clock', digits(clock))
end

local function pack5(n)
  return char(floor(n / 2^32), floor(n / 2^24) % 256, floor(n / 2^16) % 256,
    floor(n / 256) % 256, n % 256)
end

-- The next `seen`. Its first five bytes seldom change within a call.
local high, high_bytes
local function next_seen()
  clock = clock < now and now or clock + 1
  dirty = true
  local low = clock % 65536
  if clock - low ~= high then
    high = clock - low
    high_bytes = pack5(high / 65536)
  end
  return high_bytes .. char(floor(low / 256), low % 256)
end

-- When a value was seen and delivered, in microseconds.
local function times(value)
  local a, b, c, d, e, f, g, h, i, j, k, l = byte(value, 1, 12)
  return (((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f) * 256 + g,
    ((((h * 256 + i) * 256 + j) * 256 + k) * 256 + l) * 10000
end

-- A value without its claim, and the claim if it has one. The length tells.
local function unclaimed(value)
  if #value % 8 == 4 then return value end
  return sub(value, 1, -7), sub(value, -6)
end

local alive = {}
local function is_alive(run)
  if not run then return false end
  if alive[run] == nil then
    local lease = call('HGET', RUNS, run)
    alive[run] = lease and tonumber(string.match(lease, ' (%d+)')) > now
  end
  return alive[run]
end

local function is_delivered(value)
  return value and sub(value, 8, 12) ~= UNDELIVERED
end

-- Give an entry these details, or none.
local function set_details(fingerprint, details)
  if details and details ~= '' then
    call('HSET', DETAILS, fingerprint, details)
    has_details = true
  elseif has_details then
    call('HDEL', DETAILS, fingerprint)
  end
end

local function shape_of(fingerprint)
  return sub(has_details and call('HGET', DETAILS, fingerprint) or '\0\0', 1, 2)
end

local function remove(key, fingerprint)
  call('HDEL', key, fingerprint)
  entries, dirty = entries - 1, true
end

-- Forget a delivery. A live claim outlasts it.
local function undeliver(key, fingerprint, value, claim)
  items, dirty = items - 1, true
  set_details(fingerprint, nil)
  if is_alive(claim) then
    call('HSET', key, fingerprint, sub(value, 1, 7) .. UNDELIVERED .. claim)
  else
    remove(key, fingerprint)
  end
end
