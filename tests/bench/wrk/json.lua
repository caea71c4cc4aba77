-- onnxd inspect model.onnx --sample json > body.json
-- wrk -s tests/bench/wrk/json.lua http://127.0.0.1:8501/v1/models/model:predict -- body.json
local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""
dofile(folder .. "post.lua")("application/json")
