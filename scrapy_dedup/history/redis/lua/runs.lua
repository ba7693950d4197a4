-- Runs and their leases. KEYS[2] maps a run to "<renewed> <expires>", and " sole" if it is.

-- Each live run as {run, renewed, expires, 1 if sole}.
local function live_runs(prune)
  local live, all = {}, call('HGETALL', RUNS)
  for i = 1, #all, 2 do
    local renewed, expires, rest = string.match(all[i + 1], '(%d+) (%d+)(.*)')
    if tonumber(expires) > now then
      live[#live + 1] = {all[i], tonumber(renewed), tonumber(expires), rest == ' sole' and 1 or 0}
    elseif prune then
      call('HDEL', RUNS, all[i])
    end
  end
  return live
end

function ops.state()
  return {now, items, tonumber(call('HGET', META, 'last_run')) or 0, live_runs(false)}
end

function ops.renew_lease()
  local run, lease, wants_sole = ARGV[2], ARGV[3], ARGV[4] == '1'
  local alone, was_sole = true, false
  for _, live in ipairs(live_runs(false)) do
    if live[1] == run then was_sole = live[4] == 1 else alone = false end
  end
  local sole = wants_sole and (alone or was_sole)
  call('HSET', RUNS, run, digits(now) .. ' ' .. digits(now + lease) .. (sole and ' sole' or ''))
  call('HSET', META, 'last_run', digits(now))
  return ops.state()
end

-- The last key is the run's bell. Returns 1 if nothing is left of the history.
function ops.end_run()
  call('HDEL', RUNS, ARGV[2])
  call('DEL', KEYS[#KEYS])
  if #live_runs(true) > 0 or entries > 0 then return 0 end
  call('DEL', META)
  return 1
end

-- A bell is a list that its run waits on. That of a dead run expires.
function ops.ring()
  for k = FIXED_KEYS + 1, #KEYS do
    if call('EXISTS', KEYS[k]) == 0 then
      call('LPUSH', KEYS[k], 1)
      call('EXPIRE', KEYS[k], 60)
    end
  end
  return 0
end

function ops.next_delivery_time()
  local last = tonumber(call('HGET', META, 'delivery')) or 0
  local at = math.max(now - now % 10000, last + 10000)
  call('HSET', META, 'delivery', digits(at))
  return at
end
