#include "engine/ir/format/external.h"

#include "engine/ir/format/foreign.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_ENTRY = PATH_MAX - 1, MOST_LINKS = 40 };

typedef struct {
    char location[LONGEST_ENTRY + 1];
    uint64_t offset, length; /* a length of 0 is one that was not stated */
} ExternalPlace;

/* `text` has room for LONGEST_ENTRY and a terminator. */
static Status read_text(Span entry, uint32_t number, char *text) {
    Field field;
    TRY(wire_find(entry, number, WIRE_BYTES, &field));
    if (span_size(field.payload) > LONGEST_ENTRY)
        return too_large("an entry of its external data is longer than %d bytes", LONGEST_ENTRY);
    return span_copy_name(field.payload, text);
}

static Status read_size(Span entry, const char *key, uint64_t *size) {
    char text[LONGEST_ENTRY + 1], *end;
    TRY(read_text(entry, ENTRY_VALUE, text));
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < 0)
        return invalid_model("the %s of its external data is '%.40s', not a number of bytes", key, text);
    *size = (uint64_t)number;
    return OK;
}

static Status read_entry(Span entry, ExternalPlace *placement) {
    char key[LONGEST_ENTRY + 1];
    TRY(read_text(entry, ENTRY_KEY, key));
    if (strcmp(key, "location") == 0)
        return read_text(entry, ENTRY_VALUE, placement->location);
    if (strcmp(key, "offset") == 0)
        return read_size(entry, key, &placement->offset);
    return strcmp(key, "length") == 0 ? read_size(entry, key, &placement->length) : OK;
}

static Status read_placement(Span tensor, ExternalPlace *placement) {
    List entries;
    TRY(list_measure(tensor, TENSOR_EXTERNAL_DATA, WIRE_BYTES, &entries));
    *placement = (ExternalPlace){0};
    for (size_t i = 0; i < entries.count; i++) {
        Span entry;
        TRY(list_next_bytes(&entries, &entry));
        TRY(read_entry(entry, placement));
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

static Status find_location(const ExternalData *external, const char *location, Arena *scratch,
                            const char **path) {
    int cause = 0;
    int count = strcmp(external->folders[0], external->folders[1]) == 0 ? 1 : 2;
    for (int i = 0; i < count; i++) {
        TRY(arena_format(scratch, path, "%s%s", external->folders[i], location));
        if (external->observer.before_open)
            TRY(external->observer.before_open(external->observer.user, *path));
        if (access(*path, F_OK) == 0)
            return follow_links(scratch, path);
        cause = errno;
    }
    return onnxd_error_new(ONNXD_IO, "%s; the file belongs beside the model", strerror(cause));
}

static Status resolve(const ExternalData *external, const char *location, Arena *scratch, const char **path) {
    if (*location == '/' || climbs_out(location))
        return invalid_model("the location must be a relative path inside the model's folder");
    const char *folder;
    TRY(find_location(external, location, scratch, path));
    TRY(folder_of(*path, scratch, &folder));
    if (!is_within(folder, external->folders[0]) && !is_within(folder, external->folders[1]))
        return invalid_model("the location does not lead to a file inside the model's folder");
    return arena_text(external->arena, string_of(*path), path);
}

static Status add_location(ExternalData *external, const char *location, const char **path) {
    if (!external->paths.count)
        TRY(find_folders(external));
    Arena scratch = {0};
    Status status = resolve(external, location, &scratch, path);
    arena_free(&scratch);
    TRY(status ?: arena_text(external->arena, string_of(location), &location));
    return table_put(&external->paths, external->arena, string_of(location), *path);
}

static Status open_location(ExternalData *external, const char *location) {
    const char *path = table_get(&external->paths, string_of(location));
    if (!path)
        TRY(add_location(external, location, &path));
    if (path == external->open_path)
        return OK;
    external_close(external);
    TRY(source_open(path, &external->file));
    external->open_path = path;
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
    if (MAX(bytes, external->bytes_to_come) > external->allowance)
        return too_large("the weights need more than the %zu MiB of memory that there is",
                         onnxd_system_memory() >> 20);
    external->allowance -= bytes;
    external->bytes_to_come -= MIN(bytes, external->bytes_to_come);
    header->raw = (Span){&external->file, placement->offset, placement->offset + size};
    header->has_raw = true;
    return OK;
}

size_t external_bytes(Span tensor) {
    TensorHeader header;
    Status fault = tensor_header_read(tensor, &header);
    const size_t bytes = !fault && header.is_external ? header.count * dtype_size(header.dtype) : 0;
    onnxd_error_free(fault);
    return bytes;
}

Status external_locate(ExternalData *external, TensorHeader *header) {
    ExternalPlace placement;
    TRY(read_placement(header->message, &placement));
    return onnxd_error_wrap(place(external, &placement, header), "external data '%.200s'",
                            placement.location);
}

void external_close(ExternalData *external) {
    source_close(&external->file);
    external->open_path = NULL;
}
