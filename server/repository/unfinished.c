#include "server/repository/unfinished.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

typedef enum { WRITER_NONE, WRITER_UNKNOWN, WRITER_PRESENT, WRITER_KINDS } FileWriter;
typedef enum { GAP_NONE, GAP_ZERO_TAIL, GAP_HOLE, GAP_RESERVED } Gap;

enum { LONGEST_WAIT = 600 };

static const struct {
    const char *sign;
    int seconds[WRITER_KINDS];
} waits[] = {[GAP_NONE] = {"is open for writing", {0, 0, 15}},
             [GAP_ZERO_TAIL] = {"ends in zeros", {5, 15, LONGEST_WAIT}},
             [GAP_HOLE] = {"has unwritten ranges", {10, 60, LONGEST_WAIT}},
             [GAP_RESERVED] = {"has unwritten ranges", {LONGEST_WAIT, LONGEST_WAIT, LONGEST_WAIT}}};

/* These refuse a lease that their server has not granted, whether or not anyone writes. */
static bool is_on_network(int file) {
    struct statfs system;
    if (fstatfs(file, &system) != 0)
        return true;
    uint32_t type = (uint32_t)system.f_type;
    return type == NFS_SUPER_MAGIC || type == 0xFF534D42 /* CIFS */ || type == 0xFE534D42 /* SMB2 */;
}

/* A read lease is refused while anyone has the file open for writing. Only its owner and root may ask.
 * A writer that arrives during the lease raises a signal, so that is set to one which is ignored. */
static FileWriter find_writer(int file) {
    if (is_on_network(file) || fcntl(file, F_SETSIG, SIGURG) != 0)
        return WRITER_UNKNOWN;
    if (fcntl(file, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITER_PRESENT : WRITER_UNKNOWN;
    fcntl(file, F_SETLEASE, F_UNLCK);
    return WRITER_NONE;
}

static bool ends_in_zeros(int file, off_t size) {
    enum { SHORTEST = 16, LONGEST = 4096 };
    static const char zeros[LONGEST];
    char tail[LONGEST];
    size_t count = smaller(size / 4, LONGEST);
    return count >= SHORTEST && pread(file, tail, count, size - (off_t)count) == (ssize_t)count &&
           memcmp(tail, zeros, count) == 0;
}

/* Holes come first, because a reserved range counts as data once it has been read. */
static Gap find_gap(int file, const struct stat *status) {
    off_t hole = lseek(file, 0, SEEK_HOLE);
    if (hole < 0 || hole >= status->st_size)
        return ends_in_zeros(file, status->st_size) ? GAP_ZERO_TAIL : GAP_NONE;
    return status->st_blocks * S_BLKSIZE >= status->st_size ? GAP_RESERVED : GAP_HOLE;
}

Status file_check_finished(const char *path, int64_t quiet_ns) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    int64_t age = time(NULL) - status.st_ctime, quiet = age >= 0 ? age : quiet_ns / NS_PER_SECOND;
    int file = quiet < LONGEST_WAIT ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    Gap gap = find_gap(file, &status);
    int wait = waits[gap].seconds[find_writer(file)];
    close(file);
    return quiet >= wait
               ? NULL
               : onnxd_error_new(ONNXD_IO, "%s %s, so it is taken once it is finished or unchanged for %d s",
                                 path, waits[gap].sign, wait);
}
