-- Makes wrk post, in turn, the files named after "--", and end with a line of JSON. Not a script by itself.
return function(content_type)
    local requests, sent = {}, 0

    function init(files)
        assert(#files > 0, "name the request bodies: wrk -s SCRIPT URL -- FILE...")
        for _, name in ipairs(files) do
            local file = assert(io.open(name, "rb"))
            table.insert(requests, wrk.format("POST", nil, { ["Content-Type"] = content_type }, file:read("*a")))
            file:close()
        end
    end

    function request()
        sent = sent + 1
        return requests[sent % #requests + 1]
    end

    function done(summary, latency)
        local errors = summary.errors
        print(string.format(
            '{"requests_per_second": %.2f, "p50_ms": %.3f, "p99_ms": %.3f, "errors": %d}',
            summary.requests / summary.duration * 1e6,
            latency:percentile(50) / 1e3,
            latency:percentile(99) / 1e3,
            errors.connect + errors.read + errors.write + errors.status + errors.timeout
        ))
    end
end
