import pandas as pd
from onnx import TensorProto

from fuzz.seeds.echo import ANY, LITTLE_MEMORY, PAIRS, SEVERAL, head

HAS_NAMES, IN_ORDER, WANTS_CSV, IS_UTF16, DECIMAL_COMMA = 4, 8, 16, 32, 64
FRAME = pd.DataFrame({"a": [1200.5, None], "b c": [-2, 3]})


def bodies():
    yield from (
        FRAME.to_json(orient=orient) for orient in ("records", "split", "columns", "index", "table", "values")
    )
    yield FRAME.to_json(orient="records", lines=True)
    yield '{"dataframe_split":{"columns":["a","b\\u0020c"],"data":[[1,"2"]]},"output_filter":["x"]}'
    yield '{"instances":[{"a":true,"b c":null}]}'
    yield FRAME.to_csv()
    yield FRAME.to_csv(header=False, index=False, sep="\t", na_rep="NA")
    yield '\ufeffsep=;\nTitle\r\nA; b c\r\n"1.200,5";1 000\r;\n"=""\n";-inf'


def seeds():
    for body in bodies():
        for dtype in (TensorProto.FLOAT, TensorProto.INT8, TensorProto.STRING):
            yield head(dtype, PAIRS, HAS_NAMES | WANTS_CSV) + body.encode()
        yield head(TensorProto.FLOAT16, ANY, IN_ORDER | DECIMAL_COMMA) + body.encode()
        yield head(TensorProto.DOUBLE, PAIRS, HAS_NAMES | LITTLE_MEMORY) + body.encode()
        yield head(TensorProto.DOUBLE, PAIRS, HAS_NAMES | IS_UTF16) + body.encode("utf-16-le")
    yield head(TensorProto.FLOAT, SEVERAL) + b"x_0,x_1,s_bytes\n1,2,a\n"
