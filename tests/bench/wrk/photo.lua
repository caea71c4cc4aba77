-- wrk -s tests/bench/wrk/photo.lua http://127.0.0.1:8501/v1/models/model:predict -- photo.jpg
local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""
dofile(folder .. "post.lua")("image/jpeg")
