#include "server/commands/score/photos.h"
#include "server/base/files.h"
#include "server/commands/score/input.h"
#include "server/tasks/pipelines/pipelines.h"

#include <errno.h>
#include <fts.h>

/* Kinds that cannot be decoded are listed too, so that they are refused by name and not left out unseen. */
static bool is_photo(const char *name) {
    static const char *const extensions[] = {"jpg", "jpeg", "jfif", "png",  "webp", "bmp", "tif", "tiff",
                                             "gif", "heic", "heif", "avif", "jxl",  "ppm", "pgm", "pnm"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(name, extensions[i]))
            return true;
    return false;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Always in quotes, and after "./" where the path could pass for a formula. */
static void write_path(Buffer *table, const char *path) {
    buffer_text(table, strchr("=+-@ ", *path) ? "\"./" : "\"");
    for (; *path; path++)
        buffer_append(table, *path == '"' ? "\"\"" : path, 1 + (*path == '"'));
    buffer_text(table, "\"\n");
}

Status photos_list(const char *folder, Buffer *table) {
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    Status error = walk ? OK : file_error("read", folder);
    size_t count = 0;
    buffer_text(table, "file\n");
    for (FTSENT *entry; !error && (entry = fts_read(walk));) {
        if (entry->fts_level > 0 && *entry->fts_name == '.') {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
            errno = entry->fts_errno;
            error = file_error("read", entry->fts_path);
        } else if ((entry->fts_info == FTS_F || entry->fts_info == FTS_SLNONE) && is_photo(entry->fts_name)) {
            write_path(table, entry->fts_path);
            count++;
        }
    }
    if (walk)
        fts_close(walk);
    return error
               ?: count ? buffer_check(table)
                        : invalid_input("%s has no photos, such as .jpg or .png files", folder);
}

static void free_contents(void *contents) {
    buffer_free(contents);
}

Status photos_read(Job *job) {
    PipelineWork *work = pipeline_work(job);
    for (PipelineInput *input = work->inputs; input < work->inputs + work->count; input++) {
        Path path = path_format("%s%.*s", string_is(input->data, "-") ? "./" : "", (int)input->data.size,
                                input->data.data);
        Buffer *contents;
        if (!is_file(path.text))
            return invalid_input("there is no such file");
        TRY(ARENA_NEW(&job->arena, contents, 1) ?: arena_defer(&job->arena, free_contents, contents));
        TRY(error_recode(file_read(path.text, contents), ONNXD_IO, ONNXD_INVALID_INPUT));
        input->data = (String){contents->data, contents->size};
    }
    return OK;
}
