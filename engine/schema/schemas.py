"""Reads operator schemas from the onnx and onnxruntime packages into one plain form."""

from dataclasses import dataclass
from typing import Any

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

ONNX_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview")

# What exporters, converters, optimizers and quantizers leave in files. docs/operator-notes.md has the rest.
CONTRIB_OPERATORS = {
    "": """
        Affine Crop DynamicSlice ImageScaler LayerNormalization ParametricSoftplus Scale ScaledTanh
        SimplifiedLayerNormalization
    """,
    "com.microsoft": """
        Attention BiasGelu BiasSoftmax CDist CausalConvWithState CropAndResize DequantizeLinear
        DynamicQuantizeLSTM DynamicQuantizeMatMul EmbedLayerNormalization ExpandDims FastGelu FusedConv
        FusedGemm FusedMatMul GatedAdd GatedRMSNorm GatherBlockQuantized GatherND Gelu GemmFastGelu
        GridSample GroupQueryAttention Inverse LinearAttention LinearAttentionGate MRotaryEmbedding
        MatMulBnb4 MatMulIntegerToFloat MatMulNBits MoE MultiHeadAttention MurmurHash3 NhwcMaxPool Pad
        QAttention QEmbedLayerNormalization QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv
        QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax QLinearWhere
        QuantizeLinear QuickGelu Range RotaryEmbedding SkipLayerNormalization
        SkipSimplifiedLayerNormalization Tokenizer TransposeMatMul Trilu Unique
    """,
}

# No schema marks the integer attributes that hold an element type, but they go by these names.
DTYPE_ATTRIBUTES = "to dtype output_dtype output_datatype output_type stash_type precision softmax_precision"


@dataclass(frozen=True)
class Parameter:
    name: str
    option: str  # Single, Optional or Variadic
    homogeneous: bool
    type_str: str  # a type variable, or a type such as tensor(int64)


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str  # as in AttributeProto: INT, FLOATS
    required: bool
    default: Any  # None if there is none


@dataclass(frozen=True)
class Schema:
    domain: str
    name: str
    since: int
    deprecated: bool
    experimental: bool
    arity: tuple[int, int, int, int]  # least and most inputs, least and most outputs
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    variables: dict[str, tuple[str, ...]]
    attributes: tuple[Attribute, ...]


def holds_dtype(attribute: Attribute) -> bool:
    return attribute.type == "INT" and attribute.name in DTYPE_ATTRIBUTES.split()


def read_parameter(source: Any) -> Parameter:
    option = source.option.name
    if isinstance(source, onnx.defs.OpSchema.FormalParameter):
        return Parameter(source.name, option, source.is_homogeneous, source.type_str)
    return Parameter(source.name, option, source.isHomogeneous, source.typeStr)


def read_attribute(source: Any) -> Attribute:
    proto = onnx.AttributeProto.FromString(source._default_value)
    default = onnx.helper.get_attribute_value(proto) if proto.type else None
    # By number, since ONNX Runtime has no name for TYPE_PROTO.
    kind = onnx.AttributeProto.AttributeType.Name(int(source.type))
    return Attribute(source.name, kind, source.required, default)


def read_schema(source: Any) -> Schema:
    return Schema(
        domain=source.domain,
        name=source.name,
        since=source.since_version,
        deprecated=source.deprecated,
        experimental=source.support_level.name == "EXPERIMENTAL",
        arity=(source.min_input, source.max_input, source.min_output, source.max_output),
        inputs=tuple(map(read_parameter, source.inputs)),
        outputs=tuple(map(read_parameter, source.outputs)),
        variables={c.type_param_str: tuple(c.allowed_type_strs) for c in source.type_constraints},
        attributes=tuple(read_attribute(source.attributes[name]) for name in sorted(source.attributes)),
    )


def load_schemas() -> list[Schema]:
    """Every version of every operator that the engine knows, sorted by domain, name and version."""
    contrib = [s for s in get_all_operator_schema() if s.name in CONTRIB_OPERATORS.get(s.domain, "").split()]
    standard = [s for s in onnx.defs.get_all_schemas_with_history() if s.domain in ONNX_DOMAINS]
    # Where both packages have a version, ONNX's own comes later and wins.
    sources = {(s.domain, s.name, s.since_version): s for s in contrib + standard}
    return [read_schema(sources[key]) for key in sorted(sources)]
