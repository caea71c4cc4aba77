#include "server/protocols/frames/document.h"
#include "server/base/values.h"
#include "server/base/words.h"
#include "server/protocols/frames/records.h"

#include <ctype.h>

/* An object whose members have been checked and found, but not read. */
typedef struct {
    Buffer keys;   /* of String */
    Buffer values; /* of const char * */
    size_t count;
} MemberList;

typedef struct {
    Job *job;
    RecordReader reader;
    MemberList members;
    const FeatureSet *model;
    FrameHead *head;
    FrameIntake *intake;
    bool has_records; /* the rows so far are objects */
    Status shortage;  /* of memory, while the form was sought */
} FrameDocument;

static FrameDocument open_document(Job *job) {
    FrameDocument document = {
        job,
        record_reader((String){job->body.data, job->body.size}, job->limits->max_nesting, &job->body_arena),
        {{job->budget}, {job->budget}}};
    document.reader.json.checkpoint = job_checkpoint(job);
    return document;
}

static void close_document(FrameDocument *document) {
    record_reader_free(&document->reader);
    buffer_free(&document->members.keys);
    buffer_free(&document->members.values);
}

static const String *keys_of(const FrameDocument *document) {
    return (const String *)document->members.keys.data;
}

static const char **values_of(const FrameDocument *document) {
    return (const char **)document->members.values.data;
}

/* With `stops_at_tensors`, the list ends at "instances" or "inputs", whose value is not checked. */
static Status list_members(FrameDocument *document, bool stops_at_tensors) {
    Scanner *json = &document->reader.json;
    MemberList *members = &document->members;
    members->keys.size = members->values.size = members->count = 0;
    TRY(json_enter(json, '{'));
    for (bool more = json_peek(json) != '}'; more; more = json_take(json, ',')) {
        String key;
        if (members->count == MOST_COLUMNS)
            return invalid_input("an object has more than %d members; send a long table as records",
                                 MOST_COLUMNS);
        TRY(record_read_key(&document->reader, &key));
        json_peek(json);
        buffer_append(&members->keys, &key, sizeof key);
        buffer_append(&members->values, (const void *)&json->at, sizeof json->at);
        TRY(buffer_check(&members->keys) ?: buffer_check(&members->values));
        members->count++;
        if (stops_at_tensors && (string_is(key, "instances") || string_is(key, "inputs")))
            return OK;
        TRY(json_skip(json));
    }
    return json_leave(json, '}');
}

/* Where the member's value is, or NULL if it is missing or null. */
static const char *find_member(const FrameDocument *document, const char *key) {
    for (size_t i = 0; i < document->members.count; i++)
        if (string_is(keys_of(document)[i], key) && *values_of(document)[i] != 'n')
            return values_of(document)[i];
    return NULL;
}

static bool has_array(const FrameDocument *document, const char *key) {
    const char *value = find_member(document, key);
    return value && *value == '[';
}

static bool is_split(const FrameDocument *document) {
    return has_array(document, "data") && (has_array(document, "columns") || find_member(document, "schema"));
}

/* ---- Telling the forms apart ---- */

/* An error in the text is left to the reader of the form that is chosen. */
static bool is_flawed(FrameDocument *document, Status error) {
    if (error && onnxd_error_code(error) == ONNXD_NO_MEMORY)
        document->shortage = error;
    else
        onnxd_error_free(error);
    return error;
}

/* Whether "instances" holds records of plain values that name no input, which tensors would refuse. */
static bool has_column_names(FrameDocument *document) {
    const Instance *instance = document->job->target.instance;
    const FeatureSet *model = instance->features;
    Scanner *json = &document->reader.json;
    String key;
    if (model->obstacle || instance->task || (model->items && !model->has_own_names && !model->in_order) ||
        !json_take(json, '[') || json_peek(json) != '{' || json_at_b64_object(json) || !json_take(json, '{'))
        return false;
    bool has_stranger = false;
    do {
        if (is_flawed(document, record_read_key(&document->reader, &key)) || json_peek(json) == '[' ||
            *json->at == '{' || !json_passes(json))
            return false;
        has_stranger |= port_find(model->ports, model->port_count, key) == model->port_count;
    } while (!has_stranger && json_take(json, ','));
    return has_stranger;
}

/* An object that has no key of a known form is columns if all of its members are, and a record if none is. */
static JsonForm form_of_members(FrameDocument *document) {
    const FeatureSet *model = document->job->target.instance->features;
    size_t count = document->members.count, objects = 0, lists = 0, known = 0;
    for (size_t i = 0; i < count; i++) {
        const char *value = values_of(document)[i];
        objects += *value == '{';
        lists += *value == '[' && !strchr("[{", value[1 + strspn(value + 1, " \t\r\n")]);
        known += model->items && features_find(model, keys_of(document)[i]) && (*value != '[' || count > 1);
    }
    bool is_plain = !objects && !lists && count > 1;
    return known || is_plain || (count && objects == count) || (count > 1 && lists == count)
               ? JSON_DOCUMENT
               : JSON_FOR_TENSORS;
}

static JsonForm form_of_object(FrameDocument *document) {
    Scanner *json = &document->reader.json;
    const bool has_flaw = is_flawed(document, list_members(document, true));
    if (find_member(document, "dataframe_split") || find_member(document, "dataframe_records"))
        return has_flaw || !json->depth ? JSON_DOCUMENT : JSON_FOR_TENSORS;
    if (has_flaw)
        return document->members.count == MOST_COLUMNS ? JSON_DOCUMENT : JSON_FOR_TENSORS;
    if (json->depth)
        return find_member(document, "instances") && has_column_names(document) ? JSON_DOCUMENT
                                                                                : JSON_FOR_TENSORS;
    json_peek(json);
    return json->at < json->end ? JSON_LINES : is_split(document) ? JSON_DOCUMENT : form_of_members(document);
}

Status json_form_of(Job *job, JsonForm *form) {
    FrameDocument document = open_document(job);
    Scanner *json = &document.reader.json;
    *form = JSON_NOT_AT_ALL;
    if (json_peek(json) == '{' && json->at[1])
        *form = form_of_object(&document);
    else if (json_take(json, '[') && *json->at &&
             !isalpha((unsigned char)*json->at)) /* as in a header of "[m],[kg]" */
        *form = json_peek(json) && strchr("{[]", *json->at) ? JSON_DOCUMENT : JSON_FOR_TENSORS;
    else if (json->at == json->end)
        *form = JSON_FOR_TENSORS;
    close_document(&document);
    return document.shortage;
}

/* ---- Rows ---- */

static Status begin_rows(FrameDocument *document, const String *names, size_t width) {
    TRY(record_make_head(names, width, document->model, &document->job->body_arena, document->head));
    return intake_begin(document->intake, document->job, document->head);
}

static Status read_row(void *user) {
    FrameDocument *document = user;
    FrameIntake *intake = document->intake;
    FrameRow row = {0};
    Status flaw = record_read_row(&document->reader, &row);
    if (!flaw && !intake->head)
        TRY(begin_rows(document, row.names, row.count));
    if (!flaw && intake->number > 1 && !row.names == document->has_records)
        flaw = invalid_input("the rows must be all objects or all arrays");
    document->has_records = row.names;
    return intake_row(intake, &row, flaw);
}

static Status read_rows(FrameDocument *document, const char *array) {
    document->reader.json.at = array;
    return json_each_item(&document->reader.json, read_row, document);
}

static Status read_column_names(FrameDocument *document, const char *array) {
    FrameRow row;
    String *names;
    document->reader.json.at = array;
    if (*array != '[')
        return json_expected(&document->reader.json, "an array of names");
    TRY(record_read_row(&document->reader, &row));
    TRY(ARENA_NEW(&document->job->body_arena, names, row.count + 1));
    for (size_t i = 0; i < row.count; i++)
        names[i] = row.cells[i].text;
    return begin_rows(document, names, row.count);
}

static Status read_split(FrameDocument *document) {
    const char *columns = find_member(document, "columns"), *data = find_member(document, "data");
    if (!data)
        return invalid_input(
            "a split frame needs \"data\", as in {\"columns\": [\"a\", \"b\"], \"data\": [[1, 2]]}");
    if (columns)
        TRY(read_column_names(document, columns));
    return read_rows(document, data);
}

/* ---- Columns ---- */

/* Reads one column's next cell, and moves its place on. `label` is the row's, in pandas' index. */
static Status read_from_column(FrameDocument *document, const char **place, bool has_labels, String *label,
                               TableCell *cell) {
    Scanner *json = &document->reader.json;
    json->at = *place;
    if (json_peek(json) == (has_labels ? '}' : ']'))
        return invalid_input("it is shorter than the first column");
    TRY((has_labels ? record_read_key(&document->reader, label) : OK)
            ?: record_read_cell(&document->reader, cell));
    json_take(json, ',');
    json_peek(json);
    *place = json->at;
    return OK;
}

static Status read_across_columns(FrameDocument *document, bool has_labels, TableCell *cells) {
    String first = {0}, label = {0};
    for (size_t i = 0; i < document->members.count; i++) {
        Status error = read_from_column(document, &values_of(document)[i], has_labels, &label, &cells[i]);
        first = i ? first : label;
        if (!error && !string_equal(first, label))
            error = invalid_input("it has row '%.*s' where the first column has '%.*s'", STRING_ARGS(label),
                                  STRING_ARGS(first));
        if (error)
            return onnxd_error_wrap(error, "column '%.*s'", STRING_ARGS(keys_of(document)[i]));
        TRY(intake_advance(document->intake, cells[i].text.size + 1));
    }
    return OK;
}

static Status read_columns(FrameDocument *document, bool has_labels) {
    const char **places = values_of(document), closing = has_labels ? '}' : ']';
    size_t count = document->members.count;
    TableCell *cells;
    TRY(ARENA_NEW(&document->job->body_arena, cells, count));
    TRY(begin_rows(document, keys_of(document), count));
    for (size_t i = 0; i < count; i++)
        places[i] += 1 + strspn(places[i] + 1, " \t\r\n");
    while (*places[0] != closing)
        TRY(read_across_columns(document, has_labels, cells)
                ?: intake_row(document->intake, &(FrameRow){cells, count}, OK));
    for (size_t i = 0; i < count; i++)
        if (*places[i] != closing)
            return invalid_input("column '%.*s' is longer than the first", STRING_ARGS(keys_of(document)[i]));
    return OK;
}

/* pandas' "columns" and "index" are both objects of objects, and one is the other transposed. */
static Status read_nested(FrameDocument *document) {
    const FeatureSet *model = document->model;
    Scanner ahead = document->reader.json;
    String inner = string_of("0");
    ahead.at = values_of(document)[0];
    json_seek_first_value(&ahead, &inner);
    bool outer_counts = digits_read(keys_of(document)[0]) >= 0, inner_counts = digits_read(inner) >= 0;
    bool is_by_row =
        outer_counts && !inner_counts && !(model->items && features_find(model, keys_of(document)[0]));
    for (size_t i = 0; is_by_row && i < document->members.count; i++) {
        document->reader.json.at = values_of(document)[i];
        TRY(read_row(document) ?: json_pass_checkpoint(&document->reader.json));
    }
    if (is_by_row)
        return OK;
    TRY(read_columns(document, true));
    size_t rows = document->intake->rows.count;
    if (outer_counts && inner_counts && rows > 1 && rows == document->members.count)
        return invalid_input(
            "rows and columns are both numbered, and are as many, so either could be the other: "
            "send the frame with orient=\"split\"");
    return OK;
}

/* ---- The top level ---- */

/* An input that is given where a table has no place for it would get its default without a word. */
static Status check_strays(FrameDocument *document) {
    const FeatureSet *model = document->model;
    for (size_t i = 0; i < document->members.count; i++) {
        size_t port = port_find(model->ports, model->port_count, keys_of(document)[i]);
        if (port < model->port_count && !port_is_required(&model->ports[port]))
            return invalid_input("input '%s' belongs in a column of the table", model->ports[port].name);
    }
    return OK;
}

static Status list_members_at(FrameDocument *document, const char *object) {
    document->reader.json.at = object;
    return list_members(document, false);
}

static Status read_envelope(FrameDocument *document, const char *split, const char *records) {
    const char *parameters = find_member(document, "params");
    if (!!split + !!find_member(document, "dataframe_records") + !!find_member(document, "instances") +
            !!find_member(document, "inputs") >
        1)
        return invalid_input(
            "give one of \"dataframe_split\", \"dataframe_records\", \"instances\" and \"inputs\"");
    TRY(check_strays(document));
    if (parameters)
        TRY(list_members_at(document, parameters) ?: check_strays(document));
    return split ? list_members_at(document, split) ?: read_split(document) : read_rows(document, records);
}

static Status check_end(Scanner *json) {
    json_peek(json);
    return json->at == json->end ? OK : json_expected(json, "nothing after the table");
}

static Status read_document(FrameDocument *document, const char **filter) {
    Scanner *json = &document->reader.json;
    if (json_peek(json) == '[')
        return read_rows(document, json->at) ?: check_end(json);
    const char *start = json->at;
    TRY(list_members(document, false) ?: check_end(json));
    json->checked = 0;
    const char *split = find_member(document, "dataframe_split");
    const char *records = find_member(document, "dataframe_records") ?: find_member(document, "instances");
    if (split || records || is_split(document))
        *filter = find_member(document, "output_filter");
    if (split || records)
        return read_envelope(document, split, records);
    if (is_split(document))
        return read_split(document);
    size_t objects = 0, lists = 0, count = document->members.count;
    for (size_t i = 0; i < count; i++) {
        objects += *values_of(document)[i] == '{';
        lists += *values_of(document)[i] == '[';
    }
    if (count && (objects == count || lists == count))
        return objects ? read_nested(document) : read_columns(document, false);
    json->at = start;
    return read_row(document);
}

Status document_read(Job *job, const FeatureSet *model, FrameHead *head, FrameIntake *intake,
                     const char **filter) {
    FrameDocument document = open_document(job);
    document.model = model;
    document.head = head;
    document.intake = intake;
    Status error = read_document(&document, filter);
    close_document(&document);
    return error;
}
