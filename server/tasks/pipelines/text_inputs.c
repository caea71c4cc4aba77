/* Filling a text model's inputs, which are known by the names that exporters give them. */
#include "engine/compile/packed_rows.h"
#include "engine/runtime/memory.h"
#include "server/tasks/pipelines/texts.h"

typedef enum {
    FEED_UNKNOWN,
    FEED_IDS,
    FEED_MASK,
    FEED_TYPES,
    FEED_POSITIONS,
    FEED_OFFSETS,
    FEED_PAST
} TextFeed;

enum { PAST_RANK = 4 };

static TextFeed feed_of(const onnxd_port *port) {
    static const struct {
        const char *name;
        TextFeed feed;
    } feeds[] = {{"input_ids", FEED_IDS},
                 {"attention_mask", FEED_MASK},
                 {"input_mask", FEED_MASK},
                 {"token_type_ids", FEED_TYPES},
                 {"segment_ids", FEED_TYPES},
                 {"position_ids", FEED_POSITIONS},
                 {PACKED_ROWS_OFFSETS, FEED_OFFSETS}};
    static const char past[] = "past_key_values.";
    if (!port_is_tensor(port) || port->type.dtype == ONNXD_STRING || !dtype_size(port->type.dtype))
        return FEED_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(feeds); i++)
        if (strcmp(port->name, feeds[i].name) == 0)
            return feeds[i].feed;
    bool is_past = strncmp(port->name, past, strlen(past)) == 0 && port->rank == PAST_RANK &&
                   port->dims[1] > 0 && port->dims[2] <= 0 && port->dims[3] > 0;
    return is_past ? FEED_PAST : FEED_UNKNOWN;
}

bool text_inputs_suit(const onnxd_signature *signature) {
    for (size_t i = 0; i < signature->input_count; i++)
        if (feed_of(&signature->inputs[i]) == FEED_IDS)
            return true;
    return false;
}

Status text_inputs_survey(const onnxd_signature *signature, TextSetup *text) {
    for (const onnxd_port *port = signature->inputs; port < signature->inputs + signature->input_count;
         port++) {
        TextFeed feed = feed_of(port);
        if ((feed == FEED_UNKNOWN && port_is_required(port)) || feed == FEED_OFFSETS)
            return unsupported("a text does not say what input '%s' should be", port->name);
        if (feed == FEED_UNKNOWN || feed == FEED_PAST)
            continue;
        if (port->rank >= 0 && (port->rank != 2 || port->dims[0] > 1))
            return unsupported("input '%s' is %s, and not [texts, tokens] for one text or any number",
                               port->name, shape_text(port->rank, port->dims).text);
        if (feed == FEED_IDS && port->rank == 2 && port->dims[1] > 0)
            text->fixed_length = port->dims[1];
        if (feed == FEED_MASK)
            text->mask = port->name;
    }
    return OK;
}

static int64_t element_of(const TextSetup *text, TextFeed feed, const Encoding *tokens, size_t at) {
    if (at >= tokens->count)
        return feed == FEED_IDS ? text->padding_id : 0;
    switch (feed) {
    case FEED_IDS: return tokens->ids[at];
    case FEED_TYPES: return tokens->type_ids[at];
    case FEED_POSITIONS: return text->first_position + (int64_t)at;
    default: return 1;
    }
}

/* A packed text takes its own units, and any other those of the first. */
static size_t span_of(const Pipeline *pipeline, const PipelineItem *const *items, size_t index) {
    return items[pipeline->sharing == SHARING_PACKED ? index : 0]->units;
}

/* `room` has an element for each token, and one more. */
static Status make_input(const Pipeline *pipeline, const onnxd_port *port, const PipelineItem *const *items,
                         size_t count, int64_t *room, onnxd_value **tensor) {
    TextFeed feed = feed_of(port);
    onnxd_budget *budget = memory_budget(room);
    if (feed == FEED_PAST)
        return onnxd_tensor_new(budget, port->type.dtype, PAST_RANK,
                                (int64_t[]){(int64_t)count, port->dims[1], 0, port->dims[3]}, tensor);
    size_t size = 0;
    if (feed == FEED_OFFSETS)
        for (room[size++] = 0; size <= count; size++)
            room[size] = room[size - 1] + (int64_t)items[size - 1]->units;
    else
        for (size_t i = 0; i < count; i++)
            for (size_t at = 0; at < span_of(pipeline, items, i); at++)
                room[size++] = element_of(pipeline->text, feed, &items[i]->tokens, at);
    bool is_flat = pipeline->sharing == SHARING_PACKED;
    int64_t dims[] = {(int64_t)(is_flat ? size : count), (int64_t)items[0]->units};
    TRY(onnxd_tensor_new(budget, port->type.dtype, is_flat ? 1 : 2, dims, tensor));
    convert_into(*tensor, 0, ONNXD_INT64, room, size);
    return OK;
}

Status text_inputs_make(const Pipeline *pipeline, const PipelineItem *const *items, size_t count,
                        onnxd_budget *budget, Values *inputs) {
    const onnxd_port *ports = onnxd_model_signature(pipeline->model)->inputs;
    int64_t *room;
    size_t tokens = 0;
    for (size_t i = 0; i < count; i++)
        tokens += span_of(pipeline, items, i);
    TRY(MEMORY_NEW(budget, room, tokens + 1));
    Status error = OK;
    for (size_t i = 0; i < inputs->count && !error; i++)
        if (feed_of(&ports[i]) != FEED_UNKNOWN)
            error = make_input(pipeline, &ports[i], items, count, room, &inputs->items[i]);
    onnxd_free(room);
    return error;
}
