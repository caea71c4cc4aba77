#include "engine/ir/format/external.h"

#include "engine/ir/format/foreign.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

typedef struct {
    const char *location;
    uint64_t offset, length; /* a length of 0 is one that was not stated */
} Placement;

Status span_text(Span span, Arena *arena, const char **text) {
    char *copy;
    TRY(ARENA_NEW(arena, copy, span_size(span) + 1));
    TRY(span_copy(span, copy));
    if (strlen(copy) != span_size(span))
        return invalid_model("the name at byte %" PRIu64 " contains a NUL", span.at);
    *text = copy;
    return OK;
}

static Status parse_size(const char *key, const char *text, uint64_t *size) {
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < 0)
        return invalid_model("the %s of its external data is '%.40s', not a number of bytes", key, text);
    *size = (uint64_t)number;
    return OK;
}

static Status read_entry(Span entry, Arena *arena, Placement *placement) {
    const char *key = "", *value = "";
    while (span_size(entry)) {
        Field field;
        TRY(wire_next(&entry, &field));
        if (field.number == ENTRY_KEY || field.number == ENTRY_VALUE) {
            TRY(wire_expect(&field, WIRE_BYTES));
            TRY(span_text(field.payload, arena, field.number == ENTRY_KEY ? &key : &value));
        }
    }
    if (strcmp(key, "location") == 0)
        placement->location = value;
    if (strcmp(key, "offset") == 0)
        return parse_size(key, value, &placement->offset);
    return strcmp(key, "length") == 0 ? parse_size(key, value, &placement->length) : OK;
}

static Status read_placement(Span tensor, Arena *arena, Placement *placement) {
    List entries;
    TRY(list_measure(tensor, TENSOR_EXTERNAL_DATA, WIRE_BYTES, &entries));
    *placement = (Placement){.location = ""};
    for (size_t i = 0; i < entries.count; i++) {
        Span entry;
        TRY(list_next_bytes(&entries, &entry));
        TRY(read_entry(entry, arena, placement));
    }
    return *placement->location ? OK : invalid_model("its external data has no location");
}

/* The canonical folder that holds `path`, with a slash at the end. */
static Status find_folder(const char *path, Arena *arena, const char **folder) {
    const char *slash = strrchr(path, '/'), *named = ".";
    char real[PATH_MAX];
    if (slash)
        TRY(arena_text(arena, (String){path, (size_t)(slash + 1 - path)}, &named));
    if (!realpath(named, real))
        return onnxd_error_new(ONNXD_IO, "%s: %m", named);
    return arena_format(arena, folder, "%s/", strcmp(real, "/") == 0 ? "" : real);
}

static Status find_folders(ExternalData *external) {
    char real[PATH_MAX];
    if (!realpath(external->model_path, real))
        return onnxd_error_new(ONNXD_IO, "%m");
    TRY(find_folder(external->model_path, external->arena, &external->folders[0]));
    TRY(find_folder(real, external->arena, &external->folders[1]));
    external->allowance = onnxd_system_memory();
    return OK;
}

static bool climbs_out(const char *location) {
    int depth = 0;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        String name = {part, strcspn(part, "/")};
        depth += string_is(name, "..") ? -1 : !string_is(name, ".");
        if (depth < 0)
            return true;
        part += name.size;
    }
    return false;
}

static Status resolve(ExternalData *external, const char *location, char *real) {
    if (*location == '/' || climbs_out(location))
        return invalid_model("the location must be a relative path inside the model's folder");
    bool found = false;
    for (int i = 0; i < 2 && !found; i++) {
        const char *path;
        TRY(arena_format(external->arena, &path, "%s%s", external->folders[i], location));
        found = realpath(path, real) != NULL;
    }
    if (!found)
        return onnxd_error_new(ONNXD_IO, "%m; the file belongs beside the model");
    for (int i = 0; i < 2; i++)
        if (strncmp(real, external->folders[i], strlen(external->folders[i])) == 0)
            return OK;
    return invalid_model("the location does not lead to a file inside the model's folder");
}

static Status open_location(ExternalData *external, const char *location) {
    if (external->location && strcmp(external->location, location) == 0)
        return OK;
    external_close(external);
    if (!external->folders[1])
        TRY(find_folders(external));
    char real[PATH_MAX];
    TRY(resolve(external, location, real));
    TRY(source_open(real, &external->file));
    external->location = location;
    return refuse_lfs_pointer(&external->file);
}

static Status place(ExternalData *external, const Placement *placement, TensorHeader *header) {
    TRY(open_location(external, placement->location));
    uint64_t size = onnxd_raw_size(header->dtype, header->count), available = external->file.size;
    if (placement->length && placement->length != size)
        return invalid_model("the length is %" PRIu64 ", but a %s tensor of shape %s takes %" PRIu64 " bytes",
                             placement->length, dtype_name(header->dtype), SHAPE_TEXT(&header->shape), size);
    if (placement->offset > available || size > available - placement->offset)
        return invalid_model("cut short: the tensor ends at byte %" PRIu64 ", but the file has %" PRIu64,
                             placement->offset + size, available);
    size_t bytes = header->count * dtype_size(header->dtype);
    if (bytes > external->allowance)
        return too_large("the weights need more than the %zu MiB of memory that there is",
                         onnxd_system_memory() >> 20);
    external->allowance -= bytes;
    header->raw = (Span){&external->file, placement->offset, placement->offset + size};
    header->has_raw = true;
    return OK;
}

Status external_locate(ExternalData *external, TensorHeader *header) {
    Placement placement;
    TRY(read_placement(header->message, external->arena, &placement));
    return onnxd_error_wrap(place(external, &placement, header), "external data '%.200s'",
                            placement.location);
}

void external_close(ExternalData *external) {
    source_close(&external->file);
    external->location = NULL;
}
