#include "engine/op/rules.h"

#include "engine/ops/quant/integer_product.h"

/* A later version may change what an operator does with shapes, as Gemm-29 did: read it, then raise this. */
#define NEWEST_OPSET_COVERED 29

/* clang-format off */
#define ELEMENTWISE_OPERATORS(X) \
    X(Abs) X(Acos) X(Acosh) X(Asin) X(Asinh) X(Atan) X(Atanh) X(BitwiseNot) X(Cast) X(Ceil) X(Celu) X(Clip) \
    X(Cos) X(Cosh) X(Elu) X(Erf) X(Exp) X(Expm1) X(Floor) X(Gelu) X(HardSigmoid) X(HardSwish) X(IsInf) \
    X(IsNaN) X(LeakyRelu) X(Log) X(Log1p) X(Mish) X(Neg) X(Not) X(Reciprocal) X(RegexFullMatch) X(Relu) \
    X(Round) X(Selu) X(Shrink) X(Sigmoid) X(Sign) X(Sin) X(Sinh) X(Softplus) X(Softsign) X(Sqrt) X(Swish) \
    X(Tan) X(Tanh) X(ThresholdedRelu) X(Binarizer) X(CategoryMapper) X(LabelEncoder) X(MsMurmurHash3)
#define BROADCAST_OPERATORS(X) \
    X(Add) X(And) X(BitShift) X(BitwiseAnd) X(BitwiseOr) X(BitwiseXor) X(Div) X(Equal) X(Greater) \
    X(GreaterOrEqual) X(Less) X(LessOrEqual) X(Max) X(Mean) X(Min) X(Mod) X(Mul) X(Or) X(PRelu) X(Pow) \
    X(StringConcat) X(Sub) X(Sum) X(Where) X(Xor)
#define REDUCTIONS(X) \
    X(ReduceL1) X(ReduceL2) X(ReduceLogSum) X(ReduceLogSumExp) X(ReduceMax) X(ReduceMean) X(ReduceMin) \
    X(ReduceProd) X(ReduceSum) X(ReduceSumSquare)

#define ELEMENTWISE_RULE(name) [OP_##name] = {infer_elementwise},
#define BROADCAST_RULE(name) [OP_##name] = {infer_broadcast, .more_data = ALL_INPUTS},
#define REDUCTION_RULE(name) [OP_##name] = {infer_reduce},

static const OpRules rules[OP_COUNT] = {
    ELEMENTWISE_OPERATORS(ELEMENTWISE_RULE)
    BROADCAST_OPERATORS(BROADCAST_RULE)
    REDUCTIONS(REDUCTION_RULE)

    [OP_Shape] = {infer_shape, .takes_any_rank = true},
    [OP_Size] = {infer_size, .takes_any_rank = true},
    [OP_Reshape] = {infer_reshape, .takes_any_rank = true},
    [OP_Flatten] = {infer_flatten, .takes_any_rank = true},
    [OP_Squeeze] = {infer_squeeze},
    [OP_Unsqueeze] = {infer_unsqueeze},
    [OP_Transpose] = {infer_transpose},
    [OP_Concat] = {infer_concat, .more_data = ALL_INPUTS},
    [OP_Split] = {infer_split},
    [OP_Slice] = {infer_slice},
    [OP_Pad] = {infer_pad},
    [OP_Expand] = {infer_expand},
    [OP_Tile] = {infer_tile},
    [OP_ConstantOfShape] = {infer_fill},
    [OP_Range] = {infer_range, .takes_any_rank = true},
    [OP_Gather] = {infer_gather},
    [OP_GatherElements] = {infer_gather_elements, .more_data = INPUT_BIT(1)},
    [OP_GatherND] = {infer_gather_nd, .more_data = INPUT_BIT(1)},
    [OP_OneHot] = {infer_one_hot},
    [OP_Trilu] = {infer_on_matrices},
    [OP_DepthToSpace] = {infer_new_samples},
    [OP_SpaceToDepth] = {infer_new_samples},

    [OP_Softmax] = {infer_along_axis},
    [OP_LogSoftmax] = {infer_along_axis},
    [OP_Hardmax] = {infer_along_axis},
    [OP_LpNormalization] = {infer_along_axis},
    [OP_CumSum] = {infer_cumulative},
    [OP_CumProd] = {infer_cumulative},
    [OP_ArgMax] = {infer_arg_extreme},
    [OP_ArgMin] = {infer_arg_extreme},
    [OP_TopK] = {infer_top_k},
    [OP_MatMul] = {infer_matmul},
    [OP_Gemm] = {infer_gemm, .takes_any_rank = true},

    [OP_LayerNormalization] = {infer_layer_norm},
    [OP_RMSNormalization] = {infer_layer_norm},
    [OP_SimplifiedLayerNormalization] = {infer_layer_norm},
    [OP_BatchNormalization] = {infer_on_samples}, /* in training mode it was expanded */
    [OP_GroupNormalization] = {infer_on_samples},
    [OP_InstanceNormalization] = {infer_on_samples},
    [OP_LRN] = {infer_on_samples},
    [OP_Conv] = {infer_conv},
    [OP_ConvTranspose] = {infer_new_samples},
    [OP_MaxPool] = {infer_pool},
    [OP_AveragePool] = {infer_pool},
    [OP_LpPool] = {infer_pool},
    [OP_GlobalAveragePool] = {infer_global_pool},
    [OP_GlobalMaxPool] = {infer_global_pool},
    [OP_GlobalLpPool] = {infer_global_pool},
    [OP_GridSample] = {infer_new_samples, .more_data = INPUT_BIT(1)},
    [OP_RNN] = {infer_recurrent},
    [OP_GRU] = {infer_recurrent},
    [OP_LSTM] = {infer_recurrent},

    [OP_QuantizeLinear] = {infer_quantize},
    [OP_DequantizeLinear] = {infer_quantize},
    [OP_MsQuantizeLinear] = {infer_quantize},
    [OP_MsDequantizeLinear] = {infer_quantize},
    [OP_DynamicQuantizeLinear] = {infer_dynamic_quantize},
    [OP_QLinearConv] = {infer_conv},
    [OP_ConvInteger] = {infer_conv},
    [OP_MsMatMulNBits] = {infer_projection},

    [OP_Attention] = {infer_attention, .more_data = ALL_INPUTS & ~INPUT_BIT(3)},
    [OP_MsAttention] = {infer_attention, .more_data = INPUT_BIT(1)},
    [OP_MsMultiHeadAttention] = {infer_attention, .more_data = ALL_INPUTS & ~INPUT_BIT(3) & ~INPUT_BIT(5)},

    [OP_ArrayFeatureExtractor] = {infer_feature_extractor},
    [OP_FeatureVectorizer] = {infer_new_features, .more_data = ALL_INPUTS},
    [OP_OneHotEncoder] = {infer_categories},
    [OP_Imputer] = {infer_on_samples},
    [OP_Normalizer] = {infer_on_samples},
    [OP_Scaler] = {infer_on_samples},
    [OP_TfIdfVectorizer] = {infer_new_features},
    [OP_LinearRegressor] = {infer_new_features},
    [OP_SVMRegressor] = {infer_new_features},
    [OP_TreeEnsemble] = {infer_new_features},
    [OP_TreeEnsembleRegressor] = {infer_new_features},
    [OP_LinearClassifier] = {infer_classifier},
    [OP_SVMClassifier] = {infer_classifier},
    [OP_TreeEnsembleClassifier] = {infer_classifier},
};
/* clang-format on */

const OpRules *rule_of(const Node *node) {
    static const OpRules integer_product = {infer_integer_product};
    if (node->impl == &integer_product_op)
        return &integer_product;
    const bool is_covered = node->schema && node_version(node) <= NEWEST_OPSET_COVERED;
    if (is_covered && node->impl->rules)
        return node->impl->rules->sizes ? node->impl->rules : NULL;
    return is_covered && !node->schema->custom && rules[node->schema->op].sizes ? &rules[node->schema->op]
                                                                                : NULL;
}

bool node_broadcasts(const Node *node) {
    return rule_of(node) && rule_of(node)->sizes == infer_broadcast;
}
