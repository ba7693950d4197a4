-- Runs and their leases. KEYS[2] maps a run to "<renewed> <expires>".

local function live_runs(prune)
  local live, all = {}, call('HGETALL', RUNS)
  for i = 1, #all, 2 do
    if is_alive(all[i]) then
      live[#live + 1] = {all[i], tonumber(string.match(all[i + 1], '%d+'))}
    elseif prune then
      call('HDEL', RUNS, all[i])
    end
  end
  return live
end

function ops.state()
  return {now, items, tonumber(call('HGET', META, 'last_run')) or 0, live_runs(false)}
end

function ops.pulse()
  call('HSET', RUNS, ARGV[2], digits(now) .. ' ' .. digits(now + ARGV[3]))
  call('HSET', META, 'last_run', digits(now))
  return 0
end

-- Returns 1 if nothing is left of the history.
function ops.retire()
  call('HDEL', RUNS, ARGV[2])
  if #live_runs(true) > 0 or entries > 0 then return 0 end
  call('DEL', META)
  return 1
end
