/* Each change picks one node, and alters it, its tensors or the graph that holds it. The schemas say which
 * attributes, types and counts would pass the checker. */
#include "tests/fuzz/support/model_mutator.h"

#include "engine/ir/format/serialize.h"
#include "engine/ops/op.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/model_values.h"

typedef struct {
    Dice *dice;
    onnxd_graph *model;
    GraphDef *graph; /* the one that holds `node` */
    NodeDef *node;
    const Schema *schema; /* the node's, or NULL */
} Site;

#define MOST_WRITTEN_ELEMENTS 6000
#define MOST_STRETCHED_ELEMENTS 60000
/* Each stretch is a size of 4 bits, and above it the new size. */
enum { FIRST_STRETCH_BIT = 16, STRETCH_BITS = 15, STRETCH_MASK = (1 << STRETCH_BITS) - 1, STRETCH_COUNT = 3 };

#define APPEND(site, array, count, ...)                                     \
    do {                                                                    \
        (array) = one_longer((site)->dice, array, count, sizeof(*(array))); \
        (array)[count] = (__VA_ARGS__);                                     \
        (count)++;                                                          \
    } while (0)

Initializer *model_initializer(const GraphDef *graph, const char *name) {
    for (size_t i = 0; i < graph->initializer_count; i++)
        if (strcmp(graph->initializers[i].name, name) == 0)
            return &graph->initializers[i];
    return NULL;
}

static const char *fresh_name(Site *site) {
    const char *name;
    REQUIRE(!arena_format(site->dice->arena, &name, "%zx", roll(site->dice, 1 << 16)));
    return name;
}

/* Some value that the node could read, perhaps closing a cycle. */
static const char *any_name(Site *site) {
    const GraphDef *graph = ONE_IN(site->dice, 4) ? site->model->main : site->graph;
    if (!graph->node_count)
        return "";
    const NodeDef *node = graph->nodes[roll(site->dice, graph->node_count)];
    if (node != site->node && node->output_count && ONE_IN(site->dice, 2))
        return node->outputs[roll(site->dice, node->output_count)];
    return node->input_count ? node->inputs[roll(site->dice, node->input_count)] : "";
}

/* Mostly one that the node reads. NULL if the model has none. */
static Initializer *any_initializer(Site *site) {
    const GraphDef *main = site->model->main;
    const NodeDef *node = site->node;
    const char *name = node->input_count ? node->inputs[roll(site->dice, node->input_count)] : "";
    Initializer *own = model_initializer(site->graph, name);
    if (own || (own = model_initializer(main, name)) || !main->initializer_count)
        return own;
    return &main->initializers[roll(site->dice, main->initializer_count)];
}

static DType allowed_dtype(Site *site, size_t position) {
    const Schema *schema = site->schema;
    uint64_t allowed = 0;
    if (schema && schema->input_count && !ONE_IN(site->dice, 16))
        allowed = schema_types(schema, schema_param(schema->inputs, schema->input_count, position)->types)
                      ->dtypes[FORM_TENSOR];
    for (;;) {
        const DType dtype = (DType)(1 + roll(site->dice, ONNXD_DTYPE_COUNT - 1));
        if (!allowed || (allowed & DTYPE_BIT(dtype)))
            return dtype;
    }
}

/* ---- Tensors ---- */

static void change_elements(Site *site) {
    Initializer *chosen = any_initializer(site);
    if (chosen)
        chosen->tensor = other_elements(site->dice, chosen->tensor);
}

/* Tensors of equal shape, such as a scale and a zero point, often change together. */
static void change_shape(Site *site) {
    Initializer *chosen = any_initializer(site);
    if (!chosen)
        return;
    const Value *old = chosen->tensor;
    Value *changed = tensor_like(site->dice, old, old->dtype, other_shape(site->dice, old->shape));
    chosen->tensor = changed;
    const GraphDef *main = site->model->main;
    for (size_t i = ONE_IN(site->dice, 3) ? main->initializer_count : 0; i-- > 0;) {
        Value **tensor = &main->initializers[i].tensor;
        if (shape_equal(&(*tensor)->shape, &old->shape))
            *tensor = tensor_like(site->dice, *tensor, (*tensor)->dtype, changed->shape);
    }
}

static Shape with_size(Shape shape, int64_t from, int64_t to) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == from)
            shape.dims[axis] = to;
    return shape;
}

static void resize_initializers(Dice *dice, const GraphDef *graph, int64_t from, int64_t to) {
    for (size_t i = 0; i < graph->initializer_count; i++) {
        Value **tensor = &graph->initializers[i].tensor;
        const Shape shape = with_size((*tensor)->shape, from, to);
        if (!shape_equal(&shape, &(*tensor)->shape))
            *tensor = tensor_like(dice, *tensor, (*tensor)->dtype, shape);
        REQUIRE(!value_seal(NULL, *tensor));
    }
}

/* Changes one size wherever it appears, so that the tensors still fit together. A large size comes with a
 * zero for another. */
static void change_size_everywhere(Site *site) {
    const Initializer *chosen = any_initializer(site);
    if (!chosen || !chosen->tensor->shape.rank)
        return;
    const Shape *old = &chosen->tensor->shape;
    const int64_t from = old->dims[roll(site->dice, old->rank)], to = other_size(site->dice, from);
    const int64_t emptied = to > 1000 ? old->dims[roll(site->dice, old->rank)] : -1;
    if (emptied != from)
        resize_initializers(site->dice, site->model->main, emptied, 0);
    resize_initializers(site->dice, site->model->main, from, to);
    for (size_t i = 0; i < site->node->attribute_count; i++) {
        Attribute *attribute = &site->node->attributes[i];
        if (attribute->type == ATTR_INT && attribute->value.i == from && ONE_IN(site->dice, 2))
            attribute->value.i = to;
    }
}

/* Mostly for all tensors of that type, since most operators want them alike. */
static void change_dtype(Site *site) {
    const size_t position = roll(site->dice, site->node->input_count);
    const GraphDef *main = site->model->main;
    const Initializer *chosen =
        site->node->input_count ? model_initializer(main, site->node->inputs[position]) : NULL;
    if (!chosen)
        return;
    const DType from = chosen->tensor->dtype, to = allowed_dtype(site, position);
    const bool alone = ONE_IN(site->dice, 4);
    for (Initializer *each = main->initializers; each < main->initializers + main->initializer_count; each++)
        if (alone ? each == chosen : each->tensor->dtype == from)
            each->tensor = tensor_like(site->dice, each->tensor, to, each->tensor->shape);
}

/* Turns a constant into an input of the run, or the reverse. */
static void toggle_constant(Site *site) {
    const Initializer *chosen = any_initializer(site);
    GraphDef *main = site->model->main;
    for (size_t i = 0; chosen && i < main->input_count; i++) {
        if (strcmp(main->inputs[i].name, chosen->name) == 0) {
            main->inputs[i] = main->inputs[--main->input_count];
            return;
        }
    }
    if (chosen)
        APPEND(site, main->inputs, main->input_count, (onnxd_port){chosen->name});
}

/* ---- Attributes ---- */

static void set_attribute(Site *site, const AttrSchema *field) {
    NodeDef *node = site->node;
    Attribute *attribute = node_def_attribute(node, field->name);
    if (field->type == ATTR_GRAPH || field->type > ATTR_STRINGS || (attribute && attribute->reference))
        return;
    if (!attribute || attribute->type != field->type) {
        APPEND(site, node->attributes, node->attribute_count,
               (Attribute){field->name, field->type, field->default_value});
        attribute = &node->attributes[node->attribute_count - 1];
    }
    attribute->value = other_attribute_value(site->dice, field->name, field->type, attribute->value);
    if (field->is_dtype && !ONE_IN(site->dice, 8))
        attribute->value.i = (int64_t)roll(site->dice, ONNXD_DTYPE_COUNT);
}

static void change_attribute(Site *site) {
    if (site->schema && site->schema->attribute_count)
        set_attribute(site, &site->schema->attributes[roll(site->dice, site->schema->attribute_count)]);
    else
        change_shape(site);
}

static void drop_attribute(Site *site) {
    NodeDef *node = site->node;
    const size_t index = roll(site->dice, node->attribute_count);
    if (node->attribute_count)
        node->attributes[index] = node->attributes[--node->attribute_count];
}

/* ---- Wiring ---- */

static const char *new_tensor(Site *site, size_t position) {
    const Initializer *like = any_initializer(site);
    const DType dtype = allowed_dtype(site, position);
    Initializer made = {fresh_name(site), small_tensor(site->dice, dtype)};
    if (like && ONE_IN(site->dice, 2))
        made.tensor = tensor_like(site->dice, like->tensor, dtype, like->tensor->shape);
    GraphDef *main = site->model->main;
    APPEND(site, main->initializers, main->initializer_count, made);
    if (ONE_IN(site->dice, 2))
        APPEND(site, main->inputs, main->input_count, (onnxd_port){made.name});
    return made.name;
}

static void change_input(Site *site) {
    NodeDef *node = site->node;
    const size_t most = site->schema ? MIN((size_t)site->schema->max_inputs, (size_t)SCHEMA_MAX_PARAMS) : 4;
    const size_t position = roll(site->dice, MIN(most, node->input_count + 4));
    const size_t source = roll(site->dice, 5);
    const char *name = source == 0 ? "" : source < 3 ? any_name(site) : new_tensor(site, position);
    while (node->input_count <= position)
        APPEND(site, node->inputs, node->input_count, "");
    node->inputs[position] = name;
    if (!*name && ONE_IN(site->dice, 2))
        node->input_count = position;
}

/* Lists of more than 24 and 32 values take other paths through the executor. */
static void repeat_input(Site *site) {
    NodeDef *node = site->node;
    if (!node->input_count || !site->schema || site->schema->max_inputs != SCHEMA_UNBOUNDED)
        return;
    for (size_t n = ONE_IN(site->dice, 4) ? 33 : 1; n > 0; n--)
        APPEND(site, node->inputs, node->input_count, node->inputs[node->input_count - 1]);
}

static void add_output(Site *site) {
    const char *name = fresh_name(site);
    APPEND(site, site->node->outputs, site->node->output_count, name);
    APPEND(site, site->graph->outputs, site->graph->output_count, (onnxd_port){name, .rank = -1});
}

static void drop_output(Site *site) {
    NodeDef *node = site->node;
    GraphDef *graph = site->graph;
    if (!node->output_count)
        return;
    const char **name = &node->outputs[roll(site->dice, node->output_count)];
    for (size_t i = graph->output_count; i-- > 0;)
        if (strcmp(graph->outputs[i].name, *name) == 0)
            graph->outputs[i] = graph->outputs[--graph->output_count];
    *name = "";
    if (ONE_IN(site->dice, 2) && !*node->outputs[node->output_count - 1])
        node->output_count--;
}

static void change_graph_output(Site *site) {
    GraphDef *graph = site->graph;
    const onnxd_port port = {any_name(site), .rank = -1};
    if (graph->output_count && ONE_IN(site->dice, 2))
        graph->outputs[roll(site->dice, graph->output_count)] = port;
    else
        APPEND(site, graph->outputs, graph->output_count, port);
}

/* ---- Operators ---- */

static bool has_field(const Schema *schema, const Attribute *attribute) {
    for (size_t i = 0; i < schema->attribute_count; i++)
        if (strcmp(schema->attributes[i].name, attribute->name) == 0)
            return schema->attributes[i].type == attribute->type;
    return false;
}

/* Gives the node the attributes and counts that `schema` asks for. */
static void conform(Site *site, const Schema *schema) {
    NodeDef *node = site->node;
    site->schema = schema;
    node->op_type = schema_operator(schema)->name;
    node->domain = schema_operator(schema)->domain;
    for (size_t i = node->attribute_count; i-- > 0;)
        if (!has_field(schema, &node->attributes[i]))
            node->attributes[i] = node->attributes[--node->attribute_count];
    for (size_t i = 0; i < schema->attribute_count; i++)
        if (schema->attributes[i].required && !node_def_attribute(node, schema->attributes[i].name))
            set_attribute(site, &schema->attributes[i]);
    node->input_count = MIN(node->input_count, (size_t)schema->max_inputs);
    node->output_count = MIN(node->output_count, (size_t)schema->max_outputs);
    while (node->input_count < (size_t)schema->min_inputs) {
        const char *name = ONE_IN(site->dice, 2) ? any_name(site) : new_tensor(site, node->input_count);
        APPEND(site, node->inputs, node->input_count, name);
    }
    while (node->output_count < (size_t)schema->min_outputs)
        add_output(site);
}

static void import_opset(Site *site, const Operator *op, int64_t opset) {
    onnxd_graph *model = site->model;
    for (size_t i = model->opset_count; i-- > 0;)
        if (strcmp(model->opsets[i].domain, op->domain) == 0)
            model->opsets[i] = model->opsets[--model->opset_count];
    APPEND(site, model->opsets, model->opset_count, (Opset){op->domain, opset});
}

static const Schema *version_in_force(const onnxd_graph *model, const Operator *op) {
    return op ? operator_version(op, opset_imported(model->opsets, model->opset_count, op->domain)) : NULL;
}

static void change_version(Site *site) {
    const Operator *op = op_find(site->node->domain, site->node->op_type);
    if (!op)
        return;
    const Schema *schema = &op->versions[roll(site->dice, op->version_count)];
    import_opset(site, op, schema->since);
    conform(site, schema);
}

static void change_operator(Site *site) {
    const Operator *op = op_at(roll(site->dice, OP_COUNT));
    if (!version_in_force(site->model, op))
        import_opset(site, op, op->versions[op->version_count - 1].since);
    conform(site, version_in_force(site->model, op));
}

/* Puts a new node on one of the node's inputs or outputs: mostly of a kind that the passes look for. */
static void insert_node(Site *site) {
    static const char *const common[] = {
        "Add",    "Mul",     "Div",       "Relu",    "Clip",    "Sigmoid", "Transpose", "Reshape",
        "Concat", "Pad",     "Shape",     "Slice",   "Gather",  "Expand",  "Cast",      "Identity",
        "Split",  "Squeeze", "Unsqueeze", "Flatten", "Softmax", "MatMul",  "Where",     "ReduceMean"};
    NodeDef *node = site->node, *added;
    const bool before = node->input_count && ONE_IN(site->dice, 2);
    if (!before && !node->output_count)
        return;
    const char **wire = before ? &node->inputs[roll(site->dice, node->input_count)] : &node->outputs[0];
    const char *outer = *wire, *inner = *wire = fresh_name(site);
    REQUIRE(!node_def_new(site->dice->arena, "", &added));
    APPEND(site, added->inputs, added->input_count, before ? outer : inner);
    APPEND(site, added->outputs, added->output_count, before ? inner : outer);
    APPEND(site, site->graph->nodes, site->graph->node_count, added);
    site->node = added;
    const Schema *schema = version_in_force(site->model, op_find("", PICK(site->dice, common)));
    if (schema && !ONE_IN(site->dice, 4))
        conform(site, schema);
    else
        change_operator(site);
}

/* ---- The model ---- */

static void change_options(Site *site) {
    site->model->model_version ^= (int64_t)1 << roll(site->dice, ONE_IN(site->dice, 2) ? 4 : 10);
}

/* Half of these end a stretch, since large tensors take long. */
static void change_stretch(Site *site) {
    const Initializer *chosen = any_initializer(site);
    const Shape *shape = chosen ? &chosen->tensor->shape : SCALAR_SHAPE;
    const int64_t from =
        shape->rank && ONE_IN(site->dice, 2) ? shape->dims[roll(site->dice, shape->rank)] % 16 : 0;
    const int64_t to = (int64_t)roll(site->dice, (size_t)32 << roll(site->dice, 7));
    const size_t shift = FIRST_STRETCH_BIT + STRETCH_BITS * roll(site->dice, STRETCH_COUNT);
    site->model->model_version &= ~((int64_t)STRETCH_MASK << shift);
    site->model->model_version |= (from ? to * 16 + from : 0) << shift;
}

static void change_port_type(Site *site) {
    const GraphDef *graph = site->graph;
    if (!graph->input_count)
        return;
    onnxd_port *port = &graph->inputs[roll(site->dice, graph->input_count)];
    switch (roll(site->dice, 8)) {
    case 0: port->type.sequence ^= true; break;
    case 1: port->type.optional ^= true; break;
    default: port->rank = (int)roll(site->dice, 2) - 1; /* declare_feeds picks sizes for a new rank */
    }
}

/* Declares each input as its tensor now is. Sizes that were free stay free. */
static void declare_feeds(Dice *dice, const GraphDef *main) {
    static const char *const unnamed[MAX_RANK];
    for (onnxd_port *port = main->inputs; port < main->inputs + main->input_count; port++) {
        const Initializer *feed = model_initializer(main, port->name);
        if (!feed)
            continue;
        port->type.dtype = feed->tensor->dtype;
        if (port->rank < 0)
            continue;
        const Shape *shape = &feed->tensor->shape;
        int64_t *dims = one_longer(dice, shape->dims, shape->rank, sizeof *dims);
        for (int axis = 0; axis < shape->rank; axis++)
            if (port->rank == shape->rank ? port->dims[axis] < 0 : ONE_IN(dice, 3))
                dims[axis] = -1;
        if (shape->rank && ONE_IN(dice, 100))
            dims[roll(dice, shape->rank)] = other_int(dice, 1);
        if (port->rank != shape->rank)
            port->dim_names = unnamed;
        port->rank = shape->rank;
        port->dims = dims;
    }
}

static bool choose_site(Site *site, GraphDef *graph) {
    if (!graph->node_count)
        return false;
    NodeDef *node = graph->nodes[roll(site->dice, graph->node_count)];
    GraphDef *inner = node->attribute_count
                          ? attribute_graph(&node->attributes[roll(site->dice, node->attribute_count)])
                          : NULL;
    if (inner && ONE_IN(site->dice, 2) && choose_site(site, inner))
        return true;
    site->graph = graph;
    site->node = node;
    site->schema = version_in_force(site->model, op_find(node->domain, node->op_type));
    return true;
}

static const struct {
    void (*apply)(Site *site);
    size_t percent;
} changes[] = {
    {change_elements, 13}, {change_shape, 13},    {change_size_everywhere, 14},
    {change_dtype, 6},     {toggle_constant, 5},  {change_attribute, 19},
    {drop_attribute, 2},   {change_input, 5},     {repeat_input, 1},
    {add_output, 1},       {drop_output, 2},      {change_graph_output, 1},
    {change_version, 3},   {change_operator, 2},  {insert_node, 3},
    {change_options, 5},   {change_port_type, 2}, {change_stretch, 3},
};

static void apply_a_change(Site *site) {
    size_t row = 0;
    for (size_t rest = roll(site->dice, 100); rest >= changes[row].percent; row++)
        rest -= changes[row].percent;
    changes[row].apply(site);
}

bool model_stretch(onnxd_graph *graph) {
    Dice dice = {0, &graph->arena, MOST_STRETCHED_ELEMENTS};
    const uint64_t stretches = (uint64_t)graph->model_version >> FIRST_STRETCH_BIT;
    for (uint64_t rest = stretches; rest; rest >>= STRETCH_BITS)
        if (rest % 16)
            resize_initializers(&dice, graph->main, (int64_t)(rest % 16),
                                (int64_t)((rest & STRETCH_MASK) / 16));
    if (stretches)
        declare_feeds(&dice, graph->main);
    return stretches;
}

static size_t write_model(const onnxd_graph *graph, uint8_t *file) {
    size_t size;
    Status status = serialize_model(graph, &(DataLayout){0}, file, &size);
    onnxd_error_free(status);
    return status ? SIZE_MAX : size;
}

size_t model_mutate(onnxd_graph *graph, unsigned seed, uint8_t *file, size_t room) {
    Dice dice = {seed, &graph->arena, MOST_WRITTEN_ELEMENTS};
    Site site = {&dice, graph};
    do {
        const bool in_function = graph->function_count && ONE_IN(&dice, 2);
        if (choose_site(&site, in_function ? &graph->functions[roll(&dice, graph->function_count)]->body
                                           : graph->main))
            apply_a_change(&site);
    } while (ONE_IN(&dice, 3));
    if (!ONE_IN(&dice, 30))
        declare_feeds(&dice, graph->main);
    return write_model(graph, NULL) <= room ? write_model(graph, file) : 0;
}
