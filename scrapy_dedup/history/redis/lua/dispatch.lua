local reply = ops[ARGV[1]]()
if dirty then save() end
return {buckets, reply}
