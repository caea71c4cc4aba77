/* Reads a model file into its definition. protobuf-c unpacks into the graph's own arena, so names are
 * borrowed from its structs. Recursion is bounded by the outline's limit on nesting. */
#include "engine/ir/edit.h"
#include "engine/ir/format/foreign.h"
#include "engine/ir/format/types.h"
#include "engine/ir/format/weights.h"

/* Adds a cleared item to an array of the definition, and points `item` at it. */
#define APPEND(arena, array, count, item)     \
    do {                                      \
        TRY(ARENA_GROW(arena, array, count)); \
        (item) = &(array)[(count)++];         \
    } while (0)

#define READ_NOTES(arena, proto, notes) \
    read_notes(arena, (proto)->doc_string, (proto)->metadata_props, (proto)->n_metadata_props, notes)

static Status read_graph(ModelFile *model, const Onnxfile__GraphProto *proto, GraphDef **result);

static const char *text_of(const char *text) {
    return text ? text : "";
}

static const char *domain_of(const char *domain) {
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static Status read_text(Arena *arena, ProtobufCBinaryData bytes, const char **text) {
    *text = "";
    return bytes.len ? arena_text(arena, (String){(const char *)bytes.data, bytes.len}, text) : OK;
}

static Status read_notes(Arena *arena, ProtobufCBinaryData doc, Onnxfile__StringStringEntryProto **entries,
                         size_t count, Notes *notes) {
    for (size_t i = 0; i < count; i++) {
        Property *property;
        APPEND(arena, notes->properties, notes->property_count, property);
        TRY(read_text(arena, entries[i]->key, &property->key));
        TRY(read_text(arena, entries[i]->value, &property->value));
    }
    return read_text(arena, doc, &notes->doc);
}

/* ---- Attributes ---- */

static Status measure_list(Span attribute, AttrType type, List *list) {
    if (type == ATTR_FLOATS)
        return list_measure(attribute, ATTRIBUTE_FLOATS, WIRE_FIXED32, list);
    if (type == ATTR_INTS)
        return list_measure(attribute, ATTRIBUTE_INTS, WIRE_VARINT, list);
    return list_measure(attribute, ATTRIBUTE_STRINGS, WIRE_BYTES, list);
}

static Status read_list(ModelFile *model, const Onnxfile__AttributeProto *proto, Attribute *attribute) {
    List list;
    void *items;
    TRY(measure_list(extent_span(&model->file, proto->self), attribute->type, &list));
    if (attribute->type == ATTR_STRINGS) {
        char *text;
        TRY(ARENA_NEW(model->arena, text, list.bytes + 1));
        TRY(arena_alloc(model->arena, list.count, sizeof(String), (void *)&items));
        attribute->value.strings = (Strings){items, list.count};
        return list_read_strings(&list, items, text);
    }
    bool floats = attribute->type == ATTR_FLOATS;
    TRY(arena_alloc(model->arena, list.count, floats ? sizeof(float) : sizeof(int64_t), (void *)&items));
    if (floats)
        attribute->value.floats = (Floats){items, list.count};
    else
        attribute->value.ints = (Ints){items, list.count};
    return list_read_numbers(&list, items);
}

/* Before IR version 2 an attribute had no type, only the one field that was set. */
static Status infer_type(ModelFile *model, const Onnxfile__AttributeProto *proto, AttrType *type) {
    *type = proto->has_f   ? ATTR_FLOAT
            : proto->has_i ? ATTR_INT
            : proto->has_s ? ATTR_STRING
            : proto->t     ? ATTR_TENSOR
            : proto->g     ? ATTR_GRAPH
                           : ATTR_UNDEFINED;
    for (AttrType kind = ATTR_FLOATS; kind <= ATTR_STRINGS && *type == ATTR_UNDEFINED; kind++) {
        List list;
        TRY(measure_list(extent_span(&model->file, proto->self), kind, &list));
        if (list.count)
            *type = kind;
    }
    return OK;
}

static Status read_message_value(ModelFile *model, const Onnxfile__AttributeProto *proto,
                                 Attribute *attribute) {
    Initializer weights;
    if (attribute->type == ATTR_TENSOR && proto->t) {
        TRY(weights_read(model, proto->t, &weights));
        attribute->value.tensor = weights.tensor;
    } else if (attribute->type == ATTR_SPARSE_TENSOR && proto->sparse_tensor) {
        TRY(weights_read_sparse(model, proto->sparse_tensor, &weights));
        attribute->value.tensor = weights.tensor;
    } else if (attribute->type == ATTR_GRAPH && proto->g) {
        GraphDef *graph;
        TRY(read_graph(model, proto->g, &graph));
        attribute->value.graph = graph;
    } else if (attribute->type == ATTR_TYPE_PROTO && proto->tp) {
        onnxd_port *port;
        TRY(ARENA_NEW(model->arena, port, 1));
        port->name = "";
        TRY(type_read(proto->tp, model->arena, port));
        attribute->value.type = port;
    } else {
        return invalid_model("it has no value of its type");
    }
    return OK;
}

static Status read_value(ModelFile *model, const Onnxfile__AttributeProto *proto, Attribute *attribute) {
    if (proto->type < ATTR_UNDEFINED || proto->type > ATTR_TYPE_PROTOS)
        return invalid_model("%d is not a type of attribute", proto->type);
    attribute->type = (AttrType)proto->type;
    if (attribute->reference)
        return OK;
    if (attribute->type == ATTR_UNDEFINED)
        TRY(infer_type(model, proto, &attribute->type));
    switch (attribute->type) {
    case ATTR_FLOAT: attribute->value.f = proto->f; return OK;
    case ATTR_INT: attribute->value.i = proto->i; return OK;
    case ATTR_STRING:
        attribute->value.s.size = proto->s.len;
        return read_text(model->arena, proto->s, &attribute->value.s.data);
    case ATTR_FLOATS:
    case ATTR_INTS:
    case ATTR_STRINGS: return read_list(model, proto, attribute);
    case ATTR_TENSOR:
    case ATTR_SPARSE_TENSOR:
    case ATTR_GRAPH:
    case ATTR_TYPE_PROTO: return read_message_value(model, proto, attribute);
    default: return OK;
    }
}

static Status read_attributes(ModelFile *model, Onnxfile__AttributeProto **protos, size_t count,
                              Attribute **attributes, size_t *attribute_count) {
    for (size_t i = 0; i < count; i++) {
        Attribute *attribute;
        APPEND(model->arena, *attributes, *attribute_count, attribute);
        attribute->name = text_of(protos[i]->name);
        attribute->reference = *text_of(protos[i]->ref_attr_name) ? protos[i]->ref_attr_name : NULL;
        TRY(onnxd_error_wrap(read_value(model, protos[i], attribute), "attribute '%.200s'", attribute->name));
    }
    return OK;
}

/* ---- Graphs ---- */

static Status read_names(Arena *arena, char **protos, size_t count, const char ***names, size_t *name_count) {
    for (size_t i = 0; i < count; i++) {
        TRY(ARENA_GROW(arena, *names, *name_count));
        (*names)[(*name_count)++] = protos[i];
    }
    return OK;
}

static Status read_node(ModelFile *model, const Onnxfile__NodeProto *proto, NodeDef *node) {
    node->name = text_of(proto->name);
    node->op_type = text_of(proto->op_type);
    node->overload = text_of(proto->overload);
    node->domain = domain_of(proto->domain);
    TRY(read_names(model->arena, proto->input, proto->n_input, &node->inputs, &node->input_count));
    TRY(read_names(model->arena, proto->output, proto->n_output, &node->outputs, &node->output_count));
    TRY(READ_NOTES(model->arena, proto, &node->notes));
    return onnxd_error_wrap(read_attributes(model, proto->attribute, proto->n_attribute, &node->attributes,
                                            &node->attribute_count),
                            "node '%.200s' (%.200s)", node->name, node->op_type);
}

static Status read_nodes(ModelFile *model, Onnxfile__NodeProto **protos, size_t count, GraphDef *graph) {
    for (size_t i = 0; i < count; i++) {
        NodeDef **node;
        APPEND(model->arena, graph->nodes, graph->node_count, node);
        TRY(ARENA_NEW(model->arena, *node, 1));
        TRY(read_node(model, protos[i], *node));
    }
    return OK;
}

/* With no `role` the ports are mere notes, which never keep a model from loading. */
static Status read_ports(Arena *arena, const char *role, Onnxfile__ValueInfoProto **protos, size_t count,
                         onnxd_port **ports, size_t *port_count) {
    for (size_t i = 0; i < count; i++) {
        onnxd_port *port;
        APPEND(arena, *ports, *port_count, port);
        port->name = text_of(protos[i]->name);
        Status status = type_read(protos[i]->type, arena, port);
        if (status && (role || onnxd_error_code(status) != ONNXD_UNSUPPORTED))
            return onnxd_error_wrap(status, "%s '%.200s'", role ? role : "value", port->name);
        onnxd_error_free(status);
    }
    return OK;
}

static Status read_initializers(ModelFile *model, const Onnxfile__GraphProto *proto, GraphDef *graph) {
    Initializer *initializer;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        APPEND(model->arena, graph->initializers, graph->initializer_count, initializer);
        TRY(weights_read(model, proto->initializer[i], initializer));
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        APPEND(model->arena, graph->initializers, graph->initializer_count, initializer);
        TRY(weights_read_sparse(model, proto->sparse_initializer[i], initializer));
    }
    return OK;
}

static Status read_graph(ModelFile *model, const Onnxfile__GraphProto *proto, GraphDef **result) {
    Arena *arena = model->arena;
    TRY(ARENA_NEW(arena, *result, 1));
    GraphDef *graph = *result;
    graph->name = text_of(proto->name);
    TRY(READ_NOTES(arena, proto, &graph->notes));
    TRY(read_ports(arena, "input", proto->input, proto->n_input, &graph->inputs, &graph->input_count));
    TRY(read_ports(arena, "output", proto->output, proto->n_output, &graph->outputs, &graph->output_count));
    TRY(read_ports(arena, NULL, proto->value_info, proto->n_value_info, &graph->value_infos,
                   &graph->value_info_count));
    TRY(read_nodes(model, proto->node, proto->n_node, graph));
    return read_initializers(model, proto, graph);
}

/* ---- Functions and the model ---- */

/* As opset_import would, but in time that does not grow with the square of their number. */
static Status read_opsets(Arena *arena, Onnxfile__OperatorSetIdProto **protos, size_t count, Opset **opsets,
                          size_t *opset_count) {
    Table highest = {0};
    for (size_t i = 0; i < count; i++) {
        const String domain = string_of(domain_of(protos[i]->domain));
        const int64_t *earlier = table_get(&highest, domain);
        if (!earlier)
            ARENA_APPEND(arena, *opsets, *opset_count, (Opset){domain.data});
        if (!earlier || *earlier < protos[i]->version)
            TRY(table_put(&highest, arena, domain, &protos[i]->version));
    }
    for (size_t i = 0; i < *opset_count; i++)
        (*opsets)[i].version = *(const int64_t *)table_get(&highest, string_of((*opsets)[i].domain));
    return OK;
}

static Status read_parameters(Arena *arena, char **names, size_t count, onnxd_port **ports,
                              size_t *port_count) {
    for (size_t i = 0; i < count; i++) {
        TRY(ARENA_GROW(arena, *ports, *port_count));
        (*ports)[(*port_count)++] = (onnxd_port){.name = names[i], .rank = -1};
    }
    return OK;
}

static Status read_function(ModelFile *model, const Onnxfile__FunctionProto *proto, FunctionDef *function) {
    Arena *arena = model->arena;
    GraphDef *body = &function->body;
    function->name = body->name = text_of(proto->name);
    function->domain = domain_of(proto->domain);
    function->overload = text_of(proto->overload);
    TRY(read_opsets(arena, proto->opset_import, proto->n_opset_import, &function->opsets,
                    &function->opset_count));
    for (size_t i = 0; i < proto->n_attribute; i++) {
        Attribute *attribute;
        APPEND(arena, function->attributes, function->attribute_count, attribute);
        attribute->name = proto->attribute[i];
    }
    TRY(read_attributes(model, proto->attribute_proto, proto->n_attribute_proto, &function->attributes,
                        &function->attribute_count));
    TRY(READ_NOTES(arena, proto, &body->notes));
    TRY(read_parameters(arena, proto->input, proto->n_input, &body->inputs, &body->input_count));
    TRY(read_parameters(arena, proto->output, proto->n_output, &body->outputs, &body->output_count));
    TRY(read_ports(arena, NULL, proto->value_info, proto->n_value_info, &body->value_infos,
                   &body->value_info_count));
    return read_nodes(model, proto->node, proto->n_node, body);
}

static Status read_model(ModelFile *model, const Onnxfile__ModelProto *proto, onnxd_graph *graph) {
    Arena *arena = model->arena;
    graph->ir_version = proto->ir_version;
    graph->model_version = proto->model_version;
    TRY(read_text(arena, proto->producer_name, &graph->producer));
    TRY(read_text(arena, proto->producer_version, &graph->producer_version));
    TRY(read_text(arena, proto->domain, &graph->domain));
    TRY(READ_NOTES(arena, proto, &graph->notes));
    TRY(read_opsets(arena, proto->opset_import, proto->n_opset_import, &graph->opsets, &graph->opset_count));
    if (graph->opset_count == 0)
        TRY(opset_import(arena, &graph->opsets, &graph->opset_count, (Opset){"", 1}));
    TRY(read_graph(model, proto->graph, &graph->main));
    for (size_t i = 0; i < proto->n_functions; i++) {
        FunctionDef **function;
        APPEND(arena, graph->functions, graph->function_count, function);
        TRY(ARENA_NEW(arena, *function, 1));
        Status status = read_function(model, proto->functions[i], *function);
        TRY(onnxd_error_wrap(status, "function '%.200s'", (*function)->name));
    }
    return OK;
}

static Status read_outline(ModelFile *model, Onnxfile__ModelProto **proto) {
    enum { FIRST_IR_WITH_OPSETS = 3 };
    TRY(outline_read(&model->file, model->arena, proto, &model->external.bytes_to_come));
    if (!(*proto)->graph)
        return invalid_model("it holds no graph: it is cut short, or another kind of protobuf message");
    if ((*proto)->n_opset_import == 0 && (*proto)->ir_version >= FIRST_IR_WITH_OPSETS)
        return invalid_model("it imports no opset, and may be cut short");
    return OK;
}

static Status open_outline(ModelFile *model, const char *path, Onnxfile__ModelProto **proto) {
    TRY(source_open(path, &model->file));
    if (model->file.size == 0)
        return invalid_model("the file is empty");
    Status status = error_recode(read_outline(model, proto), ONNXD_INVALID_INPUT, ONNXD_INVALID_MODEL);
    return status && onnxd_error_code(status) == ONNXD_INVALID_MODEL
               ? explain_foreign_file(&model->file, status)
               : status;
}

static Status read_file(ModelFile *model, const char *path, onnxd_graph *graph) {
    Onnxfile__ModelProto *proto = NULL;
    TRY(open_outline(model, path, &proto));
    return error_recode(read_model(model, proto, graph), ONNXD_INVALID_INPUT, ONNXD_INVALID_MODEL);
}

onnxd_error *graph_check_outline(const char *path) {
    Arena arena = {0};
    ModelFile model = {.arena = &arena};
    Onnxfile__ModelProto *proto;
    Status status = open_outline(&model, path, &proto);
    source_close(&model.file);
    arena_free(&arena);
    return onnxd_error_wrap(status, "%s", path);
}

onnxd_error *onnxd_graph_read(const char *path, onnxd_graph **graph) {
    return graph_read_observed(path, (FileObserver){0}, graph);
}

onnxd_error *graph_read_observed(const char *path, FileObserver observer, onnxd_graph **graph) {
    *graph = NULL;
    TRY(definition_new(graph));
    ModelFile model = {.arena = &(*graph)->arena, .external = {path, &(*graph)->arena, observer}};
    Status status = read_file(&model, path, *graph);
    source_close(&model.file);
    external_close(&model.external);
    if (status) {
        onnxd_graph_free(*graph);
        *graph = NULL;
    }
    return onnxd_error_wrap(status, "%s", path);
}
