#include "server/commands/score/whole_file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static WholeFile *_Atomic drafts;

static void remove_drafts(int number) {
    for (const WholeFile *file = drafts; file; file = file->next)
        unlink(file->draft.text);
    _exit(128 + number); /* raising it again would not end the first process of a container */
}

static void watch_draft(WholeFile *file) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
    file->next = drafts;
    drafts = file;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signal(signals[i], remove_drafts) == SIG_IGN) /* as under nohup */
            signal(signals[i], SIG_IGN);
}

static mode_t usual_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

Status whole_file_open(WholeFile *file, const char *path) {
    struct stat status;
    bool is_standard = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    bool exists = !is_standard && stat(path, &status) == 0;
    file->path = path_format("%s", path);
    if (is_standard || (exists && !S_ISREG(status.st_mode))) {
        file->stream = is_standard ? stdout : fopen(path, "wbe");
        return file->stream ? OK : file_error("create", path);
    }
    if (exists && (access(path, W_OK) != 0 || !realpath(path, file->path.text)))
        return file_error("replace", path);
    Path draft = path_format("%s.partial-XXXXXX", file->path.text);
    int descriptor = mkostemp(draft.text, O_CLOEXEC);
    if (descriptor < 0)
        return file_error("create", path);
    file->draft = draft;
    watch_draft(file);
    fchmod(descriptor, exists ? status.st_mode & 0777 : usual_mode()); /* not every file system has modes */
    if ((file->stream = fdopen(descriptor, "wb")))
        return OK;
    close(descriptor);
    return file_error("create", path);
}

Status whole_file_write(WholeFile *file, const Buffer *bytes) {
    return !bytes->size || fwrite(bytes->data, bytes->size, 1, file->stream) == 1
               ? OK
               : file_error("write", file->path.text);
}

void whole_file_hasten(WholeFile *file) {
    if (*file->draft.text)
        sync_file_range(fileno(file->stream), 0, 0, SYNC_FILE_RANGE_WRITE);
}

Status whole_file_flush(WholeFile *file) {
    bool has_failed =
        fflush(file->stream) != 0 || (*file->draft.text && fdatasync(fileno(file->stream)) != 0);
    return has_failed ? file_error("write", file->path.text) : OK;
}

Status whole_file_commit(WholeFile *file) {
    TRY(whole_file_flush(file));
    if (*file->draft.text && rename(file->draft.text, file->path.text) != 0)
        return file_error("write", file->path.text);
    *file->draft.text = 0;
    return OK;
}

void whole_file_close(WholeFile *file) {
    if (file->stream && file->stream != stdout)
        fclose(file->stream);
    if (*file->draft.text)
        unlink(file->draft.text);
    if (drafts == file) /* files are closed in the opposite order of their opening */
        drafts = file->next;
}
