#include "tests/fuzz/support/scratch.h"

#include "tests/fuzz/fuzz.h"

#include <ftw.h>

static char root[] = "/tmp/onnxd-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_root(void) {
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void scratch_create(void) {
    REQUIRE(mkdtemp(root) && atexit(remove_root) == 0);
}

Path scratch_path(const char *name) {
    return path_format("%s/%s", root, name);
}

/* As a new file: file systems flush one that is truncated and written again. */
void scratch_write(const char *name, String contents) {
    const Path path = scratch_path(name);
    remove(path.text);
    FILE *file = fopen(path.text, "wb");
    REQUIRE(file && fwrite(contents.data ?: "", 1, contents.size, file) == contents.size &&
            fclose(file) == 0);
}
