/* The field numbers are those of onnx.proto beside this file. protobuf-c cannot write with it, since it has
 * extents in place of tensors. A nested message is written twice: to measure it, and then for real. */
#include "engine/ir/format/serialize.h"

#include "engine/ir/format/messages.h"

#include <stdio.h>

/* Smaller tensors stay in the model, where shape inference can read them. */
#define LEAST_EXTERNAL_BYTES 1024
/* Lets other runtimes map the tensors. */
#define EXTERNAL_ALIGNMENT 4096

typedef struct {
    Writer writer;
    DataLayout *layout;
    Status error;
} ModelWriter;

typedef void Message(ModelWriter *out, const void *item);

static Message put_graph;

static void put_message(ModelWriter *out, uint32_t number, Message *put, const void *item) {
    const Writer start = out->writer;
    out->writer = (Writer){0};
    put(out, item);
    const size_t size = out->writer.size;
    out->writer = start;
    write_header(&out->writer, number, size);
    if (start.target)
        put(out, item);
    else
        out->writer.size += size;
}

#define PUT_EACH(out, number, put, items, count)  \
    for (size_t each = 0; each < (count); each++) \
    put_message(out, number, put, &(items)[each])

static void put_integer(ModelWriter *out, uint32_t number, int64_t value) {
    write_integer(&out->writer, number, (uint64_t)value);
}

static void put_text(ModelWriter *out, uint32_t number, const char *text) {
    write_bytes(&out->writer, number, text, strlen(text));
}

static void put_optional_text(ModelWriter *out, uint32_t number, const char *text) {
    if (text && *text)
        put_text(out, number, text);
}

static void put_property(ModelWriter *out, const void *item) {
    const Property *property = item;
    put_text(out, ENTRY_KEY, property->key);
    put_text(out, ENTRY_VALUE, property->value);
}

static void put_notes(ModelWriter *out, uint32_t doc_number, uint32_t property_number, const Notes *notes) {
    put_optional_text(out, doc_number, notes->doc);
    PUT_EACH(out, property_number, put_property, notes->properties, notes->property_count);
}

/* ---- Tensors ---- */

static Status place_tensor(DataLayout *layout, const Value *tensor, PlacedTensor **placed) {
    *placed = table_get(&layout->by_address, (String){(const char *)&tensor, sizeof tensor});
    if (*placed)
        return OK;
    TRY(ARENA_NEW(layout->arena, *placed, 1));
    const size_t offset = (layout->size + EXTERNAL_ALIGNMENT - 1) / EXTERNAL_ALIGNMENT * EXTERNAL_ALIGNMENT;
    **placed = (PlacedTensor){tensor, offset, onnxd_raw_size(tensor->dtype, tensor->count)};
    layout->size = offset + (*placed)->size;
    ARENA_APPEND(layout->arena, layout->tensors, layout->count, *placed);
    return table_put(&layout->by_address, layout->arena,
                     (String){(const char *)&(*placed)->tensor, sizeof tensor}, *placed);
}

static void put_external_tensor(ModelWriter *out, const char *name, const Value *tensor) {
    PlacedTensor *placed;
    if (out->error || (out->error = place_tensor(out->layout, tensor, &placed)))
        return;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        put_integer(out, TENSOR_DIMS, tensor->shape.dims[axis]);
    put_integer(out, TENSOR_DATA_TYPE, tensor->dtype);
    put_optional_text(out, TENSOR_NAME, name);
    char offset[24], length[24];
    snprintf(offset, sizeof offset, "%zu", placed->offset);
    snprintf(length, sizeof length, "%zu", placed->size);
    const Property entries[] = {{"location", out->layout->location}, {"offset", offset}, {"length", length}};
    PUT_EACH(out, TENSOR_EXTERNAL_DATA, put_property, entries, COUNT_OF(entries));
    put_integer(out, TENSOR_DATA_LOCATION, 1);
}

static void put_tensor(ModelWriter *out, const void *item) {
    const Initializer *named = item;
    const Value *tensor = named->tensor;
    if (out->layout->location && tensor->dtype != ONNXD_STRING &&
        tensor_bytes(tensor) >= LEAST_EXTERNAL_BYTES) {
        put_external_tensor(out, named->name, tensor);
        return;
    }
    Writer *writer = &out->writer;
    const onnxd_encoding encoding = {tensor_type(tensor->dtype), named->name, .raw = true};
    writer->size +=
        onnxd_value_encode(tensor, &encoding, writer->target ? writer->target + writer->size : NULL);
}

/* ---- Types ---- */

typedef struct {
    int64_t size;
    const char *name;
} Dimension;

static void put_dimension(ModelWriter *out, const void *item) {
    const Dimension *dimension = item;
    if (dimension->size >= 0)
        put_integer(out, 1, dimension->size);
    else
        put_optional_text(out, 2, dimension->name);
}

static void put_shape(ModelWriter *out, const void *item) {
    const onnxd_port *port = item;
    for (int axis = 0; axis < port->rank; axis++)
        put_message(out, 1, put_dimension, &(Dimension){port->dims[axis], port->dim_names[axis]});
}

static Message put_type;

/* The message of a type's outermost layer. */
static void put_layer(ModelWriter *out, const void *item) {
    onnxd_port inner = *(const onnxd_port *)item;
    if (inner.type.optional || inner.type.sequence) {
        inner.type = item_type(inner.type);
        put_message(out, 1, put_type, &inner);
    } else if (inner.type.key != ONNXD_UNDEFINED) {
        put_integer(out, 1, inner.type.key);
        inner.type.key = ONNXD_UNDEFINED;
        put_message(out, 2, put_type, &inner);
    } else {
        put_integer(out, 1, inner.type.dtype);
        if (inner.rank >= 0)
            put_message(out, 2, put_shape, &inner);
    }
}

static void put_type(ModelWriter *out, const void *item) {
    static const uint32_t numbers[] = {
        [ITEM_TENSOR] = 1, [ITEM_SEQUENCE] = 4, [ITEM_MAP] = 5, [ITEM_OPTIONAL] = 9};
    const onnxd_port *port = item;
    put_message(out, numbers[item_kind(port->type)], put_layer, port);
}

static void put_port(ModelWriter *out, const void *item) {
    const onnxd_port *port = item;
    put_text(out, 1, port->name);
    if (port->rank >= 0 || !type_equal(port->type, (Type){0}))
        put_message(out, 2, put_type, port);
}

/* ---- Nodes ---- */

static void put_float(ModelWriter *out, uint32_t number, float value) {
    write_tag(&out->writer, number, WIRE_FIXED32);
    if (out->writer.target)
        memcpy(out->writer.target + out->writer.size, &value, sizeof value);
    out->writer.size += sizeof value;
}

static void put_attribute_value(ModelWriter *out, const Attribute *attribute) {
    const AttrValue *value = &attribute->value;
    switch (attribute->type) {
    case ATTR_UNDEFINED: break;
    case ATTR_FLOAT: put_float(out, 2, value->f); break;
    case ATTR_INT: put_integer(out, 3, value->i); break;
    case ATTR_STRING: write_bytes(&out->writer, 4, value->s.data, value->s.size); break;
    case ATTR_TENSOR: put_message(out, 5, put_tensor, &(Initializer){NULL, value->tensor}); break;
    case ATTR_GRAPH: put_message(out, 6, put_graph, value->graph); break;
    case ATTR_TYPE_PROTO: put_message(out, 14, put_type, value->type); break;
    case ATTR_FLOATS:
        for (size_t i = 0; i < value->floats.count; i++)
            put_float(out, ATTRIBUTE_FLOATS, value->floats.items[i]);
        break;
    case ATTR_INTS:
        for (size_t i = 0; i < value->ints.count; i++)
            put_integer(out, ATTRIBUTE_INTS, value->ints.items[i]);
        break;
    case ATTR_STRINGS:
        for (size_t i = 0; i < value->strings.count; i++)
            write_bytes(&out->writer, ATTRIBUTE_STRINGS, value->strings.items[i].data,
                        value->strings.items[i].size);
        break;
    default:
        if (!out->error)
            out->error = unsupported("attribute '%s' is of a type that cannot be written", attribute->name);
    }
}

static void put_attribute(ModelWriter *out, const void *item) {
    Attribute attribute = *(const Attribute *)item;
    /* A Constant's sparse value was made dense when it was read. */
    if (attribute.type == ATTR_SPARSE_TENSOR && !attribute.reference &&
        strcmp(attribute.name, "sparse_value") == 0)
        attribute = (Attribute){"value", ATTR_TENSOR, attribute.value};
    put_text(out, 1, attribute.name);
    put_integer(out, 20, attribute.type);
    if (attribute.reference)
        put_text(out, 21, attribute.reference);
    else
        put_attribute_value(out, &attribute);
}

static void put_node(ModelWriter *out, const void *item) {
    const NodeDef *node = *(const NodeDef *const *)item;
    for (size_t i = 0; i < node->input_count; i++)
        put_text(out, 1, node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++)
        put_text(out, 2, node->outputs[i]);
    put_optional_text(out, 3, node->name);
    put_text(out, 4, node->op_type);
    PUT_EACH(out, 5, put_attribute, node->attributes, node->attribute_count);
    put_optional_text(out, 7, node->domain);
    put_optional_text(out, 8, node->overload);
    put_notes(out, 6, 9, &node->notes);
}

/* ---- Graphs, functions and the model ---- */

static void put_graph(ModelWriter *out, const void *item) {
    const GraphDef *graph = item;
    PUT_EACH(out, 1, put_node, graph->nodes, graph->node_count);
    put_optional_text(out, 2, graph->name);
    PUT_EACH(out, 5, put_tensor, graph->initializers, graph->initializer_count);
    PUT_EACH(out, 11, put_port, graph->inputs, graph->input_count);
    PUT_EACH(out, 12, put_port, graph->outputs, graph->output_count);
    PUT_EACH(out, 13, put_port, graph->value_infos, graph->value_info_count);
    put_notes(out, 10, 16, &graph->notes);
}

static void put_opset(ModelWriter *out, const void *item) {
    const Opset *opset = item;
    put_text(out, 1, opset->domain);
    put_integer(out, 2, opset->version);
}

static void put_function(ModelWriter *out, const void *item) {
    const FunctionDef *function = *(const FunctionDef *const *)item;
    const GraphDef *body = &function->body;
    put_text(out, 1, function->name);
    for (size_t i = 0; i < body->input_count; i++)
        put_text(out, 4, body->inputs[i].name);
    for (size_t i = 0; i < body->output_count; i++)
        put_text(out, 5, body->outputs[i].name);
    for (size_t i = 0; i < function->attribute_count; i++) {
        if (function->attributes[i].type == ATTR_UNDEFINED)
            put_text(out, 6, function->attributes[i].name);
        else
            put_message(out, 11, put_attribute, &function->attributes[i]);
    }
    PUT_EACH(out, 7, put_node, body->nodes, body->node_count);
    PUT_EACH(out, 9, put_opset, function->opsets, function->opset_count);
    put_text(out, 10, function->domain);
    PUT_EACH(out, 12, put_port, body->value_infos, body->value_info_count);
    put_optional_text(out, 13, function->overload);
    put_notes(out, 8, 14, &body->notes);
}

Status serialize_model(const onnxd_graph *graph, DataLayout *layout, void *target, size_t *size) {
    ModelWriter out = {{target}, layout};
    put_integer(&out, 1, graph->ir_version);
    put_optional_text(&out, 2, graph->producer);
    put_optional_text(&out, 3, graph->producer_version);
    put_optional_text(&out, 4, graph->domain);
    if (graph->model_version)
        put_integer(&out, 5, graph->model_version);
    put_message(&out, 7, put_graph, graph->main);
    PUT_EACH(&out, 8, put_opset, graph->opsets, graph->opset_count);
    put_notes(&out, 6, 14, &graph->notes);
    PUT_EACH(&out, 25, put_function, graph->functions, graph->function_count);
    *size = out.writer.size;
    return out.error;
}
