"""Operators transcribed from their text, in double or exactly. Both other judges are faulty on many of their
attributes, so these decide unless ONNX Runtime confirms an answer undisputed."""

from differential.text import resize, windows

TRANSCRIBED = {
    "Conv": windows.conv,
    "ConvInteger": windows.conv_integer,
    "QLinearConv": windows.conv_quantized,
    "ConvTranspose": windows.conv_transpose,
    "Col2Im": windows.columns_to_image,
    "MaxPool": windows.max_pool,
    "AveragePool": windows.average_pool,
    "LpPool": windows.lp_pool,
    "Resize": resize.resize,
}
