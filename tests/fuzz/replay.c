/* Stands in for libFuzzer, so that any compiler can run a target on the files that it is given. */
#include "tests/fuzz/fuzz.h"

#include <sys/stat.h>

/* The block has exactly the file's size, so that AddressSanitizer sees a read past its end. */
static void replay(const char *path) {
    struct stat about;
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fstat(fileno(file), &about) == 0);
    size_t size = (size_t)about.st_size;
    uint8_t *data = malloc(size ? size : 1);
    REQUIRE(data && fread(data, 1, size, file) == size);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int argc, char **argv) {
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        replay(argv[i]);
    }
    return 0;
}
