/* Saves a definition. Each file is written under another name and renamed once all are complete. */
#include "engine/ir/format/serialize.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Protobuf's limit. */
#define MOST_MESSAGE_BYTES ((size_t)INT32_MAX)

typedef struct {
    const char *path, *draft_path;
    FILE *stream;
} Draft;

static Status write_failure(const Draft *draft) {
    return onnxd_error_new(ONNXD_IO, "cannot write %s: %s", draft->path, strerror(errno));
}

static void draft_discard(void *object) {
    Draft *draft = object;
    if (draft->stream)
        fclose(draft->stream);
    unlink(draft->draft_path);
}

static Status draft_open(Arena *arena, const char *path, Draft **result) {
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return onnxd_error_new(ONNXD_IO, "cannot write %s: it is not a regular file", path);
    TRY(ARENA_NEW(arena, *result, 1));
    Draft *draft = *result;
    draft->path = path;
    TRY(arena_format(arena, &draft->draft_path, "%s.%d.part", path, (int)gettid()));
    draft->stream = fopen(draft->draft_path, "wxe");
    return draft->stream ? arena_defer(arena, draft_discard, draft) : write_failure(draft);
}

static Status draft_write(Draft *draft, size_t offset, const void *bytes, size_t size) {
    FILE *stream = draft->stream;
    const bool done = fseeko(stream, (off_t)offset, SEEK_SET) == 0 &&
                      fwrite(bytes, 1, size, stream) == size && fflush(stream) == 0;
    return done ? OK : write_failure(draft);
}

static Status draft_publish(Draft *draft) {
    FILE *stream = draft->stream;
    draft->stream = NULL;
    return fclose(stream) == 0 && rename(draft->draft_path, draft->path) == 0 ? OK : write_failure(draft);
}

static Status write_tensor(Draft *draft, const PlacedTensor *placed) {
    if (placed->size == tensor_bytes(placed->tensor) && dtype_table[placed->tensor->dtype].bits >= 8)
        return draft_write(draft, placed->offset, placed->tensor->data, placed->size);
    void *packed;
    TRY(onnxd_alloc(NULL, placed->size, &packed));
    onnxd_raw_write(placed->tensor, packed);
    Status status = draft_write(draft, placed->offset, packed, placed->size);
    onnxd_free(packed);
    return status;
}

static Status save_data(const DataLayout *layout, const char *path) {
    Draft *draft = NULL;
    TRY(draft_open(layout->arena, path, &draft));
    for (size_t i = 0; i < layout->count; i++)
        TRY(write_tensor(draft, layout->tensors[i]));
    return draft_publish(draft);
}

static Status save(const onnxd_graph *graph, const char *path, bool external, Arena *arena) {
    DataLayout layout = {.arena = arena};
    const char *data_path;
    size_t size;
    TRY(arena_format(arena, &data_path, "%s.data", path));
    TRY(serialize_model(graph, &layout, NULL, &size));
    if (external || size > MOST_MESSAGE_BYTES) {
        layout.location = basename(data_path);
        TRY(serialize_model(graph, &layout, NULL, &size));
    }
    if (size > MOST_MESSAGE_BYTES)
        return too_large("cannot write %s: it is over 2 GiB even without its weights", path);
    void *message;
    Draft *draft = NULL;
    TRY(draft_open(arena, path, &draft));
    TRY(arena_block(arena, NULL, size, 1, (void *)&message));
    TRY(serialize_model(graph, &layout, message, &size));
    TRY(draft_write(draft, 0, message, size));
    if (layout.count)
        TRY(save_data(&layout, data_path));
    return draft_publish(draft);
}

onnxd_error *onnxd_graph_write(const onnxd_graph *graph, const char *path, unsigned flags) {
    if (flags & ~ONNXD_WRITE_EXTERNAL_DATA)
        return unsupported("flags %#x are not known to this release", flags);
    Arena arena = {0};
    Status status = save(graph, path, flags & ONNXD_WRITE_EXTERNAL_DATA, &arena);
    arena_free(&arena);
    return status;
}
