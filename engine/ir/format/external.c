#include "engine/ir/format/external.h"

#include "engine/ir/format/foreign.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *location;
    uint64_t offset, length; /* a length of 0 is one that was not stated */
} ExternalPlace;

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

static Status read_entry(Span entry, Arena *arena, ExternalPlace *placement) {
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

static Status read_placement(Span tensor, Arena *arena, ExternalPlace *placement) {
    List entries;
    TRY(list_measure(tensor, TENSOR_EXTERNAL_DATA, WIRE_BYTES, &entries));
    *placement = (ExternalPlace){.location = ""};
    for (size_t i = 0; i < entries.count; i++) {
        Span entry;
        TRY(list_next_bytes(&entries, &entry));
        TRY(read_entry(entry, arena, placement));
    }
    return *placement->location ? OK : invalid_model("its external data has no location");
}

/* The folder that holds `path`, with a slash at the end. */
static Status folder_of(const char *path, Arena *arena, const char **folder) {
    const char *slash = strrchr(path, '/');
    return arena_text(arena, slash ? (String){path, (size_t)(slash + 1 - path)} : string_of("./"), folder);
}

/* Follows links until the last part of the path is none. */
static Status follow_links(Arena *arena, const char **path) {
    enum { MOST_LINKS = 40 };
    char target[PATH_MAX];
    for (int links = 0; links <= MOST_LINKS; links++) {
        ssize_t size = readlink(*path, target, sizeof target);
        if (size < 0)
            return errno == EINVAL ? OK : onnxd_error_new(ONNXD_IO, "%m");
        const char *folder = "";
        if (*target != '/')
            TRY(folder_of(*path, arena, &folder));
        TRY(arena_format(arena, path, "%s%.*s", folder, (int)size, target));
    }
    return onnxd_error_new(ONNXD_IO, "%s", strerror(ELOOP));
}

static Status find_folders(ExternalData *external) {
    const char *target = external->model_path;
    TRY(follow_links(external->arena, &target));
    TRY(folder_of(external->model_path, external->arena, &external->folders[0]));
    TRY(folder_of(target, external->arena, &external->folders[1]));
    external->allowance = onnxd_system_memory();
    return OK;
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Climbs from `folder` until it meets `top`, or the root, which is its own parent. */
static bool is_within(const char *folder, const char *top) {
    char path[PATH_MAX];
    struct stat wanted, here, below = {0};
    if (stat(top, &wanted) != 0)
        return false;
    size_t size = (size_t)snprintf(path, sizeof path, "%s", folder);
    for (; size < sizeof path && stat(path, &here) == 0 && !same_file(&here, &below); below = here) {
        if (same_file(&here, &wanted))
            return true;
        size += (size_t)snprintf(path + size, sizeof path - size, "../");
    }
    return false;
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

static Status find_location(ExternalData *external, const char *location, const char **path) {
    int cause = 0;
    int count = strcmp(external->folders[0], external->folders[1]) == 0 ? 1 : 2;
    for (int i = 0; i < count; i++) {
        TRY(arena_format(external->arena, path, "%s%s", external->folders[i], location));
        if (external->observer.before_open)
            TRY(external->observer.before_open(external->observer.user, *path));
        if (access(*path, F_OK) == 0)
            return follow_links(external->arena, path);
        cause = errno;
    }
    return onnxd_error_new(ONNXD_IO, "%s; the file belongs beside the model", strerror(cause));
}

static Status resolve(ExternalData *external, const char *location, const char **path) {
    if ((*path = table_get(&external->paths, string_of(location))))
        return OK;
    if (*location == '/' || climbs_out(location))
        return invalid_model("the location must be a relative path inside the model's folder");
    const char *folder;
    TRY(find_location(external, location, path));
    TRY(folder_of(*path, external->arena, &folder));
    if (!is_within(folder, external->folders[0]) && !is_within(folder, external->folders[1]))
        return invalid_model("the location does not lead to a file inside the model's folder");
    return table_put(&external->paths, external->arena, string_of(location), (void *)*path);
}

static Status open_location(ExternalData *external, const char *location) {
    if (external->location && strcmp(external->location, location) == 0)
        return OK;
    external_close(external);
    if (!external->folders[1])
        TRY(find_folders(external));
    const char *path;
    TRY(resolve(external, location, &path));
    TRY(source_open(path, &external->file));
    external->location = location;
    return refuse_lfs_pointer(&external->file);
}

static Status place(ExternalData *external, const ExternalPlace *placement, TensorHeader *header) {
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
    ExternalPlace placement;
    TRY(read_placement(header->message, external->arena, &placement));
    return onnxd_error_wrap(place(external, &placement, header), "external data '%.200s'",
                            placement.location);
}

void external_close(ExternalData *external) {
    source_close(&external->file);
    external->location = NULL;
}
