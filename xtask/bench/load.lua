-- wrk script. Its first argument is a file of reviews, one to a line. Its second, if given, is a file of
-- the right answers, one to a line; any other answer counts as wrong.
local requests, turn, threads = {}, 0, {}
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body))
  end
  if args[2] then
    local right = {}
    for answer in io.lines(args[2]) do right[answer] = true end
    response = function(_, _, body)
      if not right[body] then wrong = wrong + 1 end
    end
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format("%d %d %d %d %d %d", summary.requests, summary.duration, latency:percentile(50),
    latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout, threads[1]:get("wrong")))
end
