/* Decides which outputs feed which inputs. */
#include "engine/api/compose/part.h"
#include "engine/compile/names.h"

#include <inttypes.h>

static const onnxd_port *find_port(const onnxd_port *ports, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(ports[i].name, name) == 0)
            return &ports[i];
    return NULL;
}

static Feed find_output(Part *first, Part *end, const char *name) {
    for (Part *part = end; part != first;) {
        part--;
        const onnxd_port *port = find_port(part->signature.outputs, part->signature.output_count, name);
        if (port)
            return (Feed){part, port};
    }
    return (Feed){0};
}

/* Models that have an input of the same name share it. */
static Feed find_shared_input(Part *first, Part *end, const char *name) {
    for (Part *part = first; part != end; part++) {
        const onnxd_port *port = find_port(part->signature.inputs, part->signature.input_count, name);
        if (port && !port->has_default && !part->feeds[port - part->signature.inputs].part)
            return (Feed){part, port};
    }
    return (Feed){0};
}

/* ---- Mismatches ---- */

static bool port_fits(const onnxd_port *source, const onnxd_port *input) {
    if (!type_equal(source->type, input->type))
        return false;
    if (source->rank < 0 || input->rank < 0)
        return true;
    for (int axis = 0; axis < MIN(source->rank, input->rank); axis++)
        if (source->dims[axis] >= 0 && input->dims[axis] >= 0 && source->dims[axis] != input->dims[axis])
            return false;
    return source->rank == input->rank;
}

/* The first node that reads or writes `name`, or NULL. */
static const NodeDef *find_node(const GraphDef *graph, const char *name, bool reader) {
    for (size_t i = 0; i < graph->node_count; i++) {
        const NodeDef *node = graph->nodes[i];
        for (size_t j = 0; j < (reader ? node->input_count : node->output_count); j++)
            if (strcmp((reader ? node->inputs : node->outputs)[j], name) == 0)
                return node;
    }
    return NULL;
}

/* "'x' of model 1, from node 'n' (Relu), is tensor(float) [batch, 3]" */
static Status describe(Arena *arena, const Part *part, const onnxd_port *port, bool reader,
                       const char **text) {
    const NodeDef *node = find_node(part->model->main, port->name, reader);
    TRY(arena_format(arena, text, "'%s' of model %zu", port->name, part->number));
    if (node)
        TRY(arena_format(arena, text, "%s, %s node '%s' (%s),", *text, reader ? "for" : "from",
                         node_label(node), node->op_type));
    TRY(arena_format(arena, text, "%s is %s%s", *text, TYPE_TEXT(port->type), port->rank < 0 ? "" : " ["));
    for (int axis = 0; axis < port->rank; axis++) {
        const char *comma = axis ? ", " : "", *name = port->dim_names[axis];
        TRY(port->dims[axis] < 0 ? arena_format(arena, text, "%s%s%s", *text, comma, name ? name : "?")
                                 : arena_format(arena, text, "%s%s%" PRId64, *text, comma, port->dims[axis]));
    }
    return arena_format(arena, text, "%s%s", *text, port->rank < 0 ? "" : "]");
}

static Status check_feed(Arena *arena, Feed feed, const Part *part, const onnxd_port *input) {
    if (!feed.part || port_fits(feed.port, input))
        return OK;
    const char *given, *wanted;
    TRY(describe(arena, feed.part, feed.port, false, &given));
    TRY(describe(arena, part, input, true, &wanted));
    return invalid_input("%s, but input %s", given, wanted);
}

static Status list_names(Arena *arena, const onnxd_port *ports, size_t count, const char **text) {
    const size_t most_listed = 20;
    *text = count ? "" : "nothing";
    for (size_t i = 0; i < MIN(count, most_listed); i++)
        TRY(arena_format(arena, text, "%s%s'%s'", *text, i ? ", " : "", ports[i].name));
    return OK;
}

/* Consumes `error`, and adds a line with the names of each model. */
static Status with_signatures(Status error, const Part *parts, size_t count, Arena *arena) {
    for (const Part *part = parts; part < parts + count; part++) {
        const char *inputs = "", *outputs = "";
        error = error_join(error,
                           list_names(arena, part->signature.inputs, part->signature.input_count, &inputs));
        error = error_join(
            error, list_names(arena, part->signature.outputs, part->signature.output_count, &outputs));
        error = error_join(error,
                           invalid_input("model %zu takes %s and gives %s", part->number, inputs, outputs));
    }
    return error;
}

/* ---- Linking ---- */

typedef struct {
    const onnxd_link *items;
    size_t count;
    bool *used;
} Links;

static Status link_input(Part *first, Part *part, size_t position, Links links) {
    const onnxd_port *input = &part->signature.inputs[position];
    Feed feed = {0};
    for (size_t i = 0; i < links.count; i++) {
        if (!links.items[i].input || strcmp(links.items[i].input, input->name) != 0)
            continue;
        /* In a chain of models with equal input names, each takes the link from the nearest. */
        const Feed linked = find_output(first, part, links.items[i].output);
        if (linked.part && linked.part == feed.part && linked.port != feed.port)
            return invalid_input("input '%s' of model %zu is mapped twice", input->name, part->number);
        links.used[i] |= linked.part != NULL;
        if (linked.part && (!feed.part || linked.part > feed.part))
            feed = linked;
    }
    if (!feed.part)
        feed = find_output(first, part, input->name);
    if (feed.part)
        feed.part->feeding[feed.port - feed.part->signature.outputs] = feed.part->joined = part->joined =
            true;
    else if (!input->has_default)
        feed = find_shared_input(first, part, input->name);
    part->feeds[position] = feed;
    return OK;
}

static Status link_part(Part *first, Part *part, Links links, Arena *arena) {
    const onnxd_signature *signature = &part->signature;
    TRY(ARENA_NEW(arena, part->feeds, signature->input_count));
    TRY(ARENA_NEW(arena, part->feeding, signature->output_count));
    TRY(ARENA_NEW(arena, part->kept, signature->output_count));
    for (size_t i = 0; i < links.count; i++) {
        const onnxd_port *port =
            find_port(signature->outputs, signature->output_count, links.items[i].output);
        if (port && !links.items[i].input)
            links.used[i] = part->kept[port - signature->outputs] = true;
    }
    for (size_t i = 0; i < signature->input_count; i++)
        TRY(link_input(first, part, i, links));
    return OK;
}

static Status check_usage(const Part *parts, size_t count, Links links) {
    for (size_t i = 0; i < links.count; i++) {
        const onnxd_link *link = &links.items[i];
        if (!links.used[i] && link->input)
            return invalid_input("no output '%s' comes before an input '%s'", link->output, link->input);
        if (!links.used[i])
            return invalid_input("there is no output '%s' to keep", link->output);
    }
    for (size_t i = count; count > 1 && i-- > 0;)
        if (!parts[i].joined)
            return invalid_input("nothing joins model %zu to the others: map an output to an input", i + 1);
    return OK;
}

Status link_parts(Part *parts, size_t part_count, const onnxd_link *items, size_t link_count, Arena *arena) {
    Links links = {items, link_count};
    TRY(ARENA_NEW(arena, links.used, link_count));
    for (size_t i = 0; i < part_count; i++)
        TRY(link_part(parts, &parts[i], links, arena));
    Status status = check_usage(parts, part_count, links);
    if (status)
        return with_signatures(status, parts, part_count, arena);
    for (const Part *part = parts; part < parts + part_count; part++)
        for (size_t i = 0; i < part->signature.input_count; i++)
            TRY(check_feed(arena, part->feeds[i], part, &part->signature.inputs[i]));
    return OK;
}
