-- onnxd inspect model.onnx --sample protobuf > body.pb
-- wrk -s tests/bench/wrk/protobuf.lua http://127.0.0.1:8501/v1/models/model:predict -- body.pb
local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""
dofile(folder .. "post.lua")("application/x-protobuf")
