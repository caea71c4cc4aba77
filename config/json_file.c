#include "config/json_file.h"
#include "config/json_memory.h"
#include "config/spelling.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LARGEST_FILE = 64 << 10 };

static bool keys_are_distinct(const cJSON *object, Complaint *complaint) {
    for (const cJSON *member = object->child; member; member = member->next) {
        for (const cJSON *later = member->next; later; later = later->next)
            if (same_name(member->string, strlen(member->string), later->string))
                return complain(complaint, "the key \"%s\" appears twice", member->string);
        if (cJSON_IsObject(member) && !keys_are_distinct(member, complaint))
            return false;
    }
    return true;
}

/* cJSON stops a little after a fault, which may be the end of the line, so the whole line is shown;
 * but not from a file that may hold keys, since the complaint ends up in a log. */
static void complain_of_syntax(const char *text, const char *stop, Complaint *complaint) {
    enum { MOST_SHOWN_BEFORE = 60, MOST_SHOWN = 120 };
    static const char advice[] = "look for a comment, a last comma, a lone backslash or missing quotes";
    const char *shown = text;
    int line = 1;
    for (const char *c = text; c < stop; c++) {
        if (*c == '\n' && c[1 + strspn(c + 1, " \t\r\n")]) {
            line++;
            shown = c + 1;
        }
    }
    if (stop - shown > MOST_SHOWN_BEFORE)
        shown = stop - MOST_SHOWN_BEFORE;
    int shown_size = (int)MIN(strcspn(shown, "\r\n"), MOST_SHOWN);
    if (!*text)
        complain(complaint, "the file is empty");
    else if (strcasestr(text, "key"))
        complain(complaint, "invalid JSON on line %d: %s", line, advice);
    else
        complain(complaint, "invalid JSON on line %d, near '%.*s': %s", line, shown_size, shown, advice);
}

static cJSON *parse_object(const char *text, size_t size, Complaint *complaint) {
    const char *end = text;
    if (memchr(text, 0, size)) {
        complain(complaint, "it holds NUL bytes; save it as UTF-8, not UTF-16");
        return NULL;
    }
    cJSON *root = cJSON_ParseWithLengthOpts(text, size + 1, &end, true);
    if (json_memory_ran_out()) {
        complain(complaint, "out of memory");
    } else if (!root) {
        complain_of_syntax(text, end, complaint);
    } else if (!cJSON_IsObject(root)) {
        complain(complaint, "expected a JSON object");
    } else if (keys_are_distinct(root, complaint)) {
        return root;
    }
    cJSON_Delete(root);
    return NULL;
}

cJSON *json_file_read(const char *path, Complaint *complaint) {
    FILE *file = fopen(path, "rbe");
    char *text = file ? calloc(LARGEST_FILE + 2, 1) : NULL;
    size_t size = text ? fread(text, 1, LARGEST_FILE + 1, file) : 0;
    cJSON *root = NULL;
    if (!text || ferror(file))
        complain(complaint, "%s", strerror(errno));
    else if (size > LARGEST_FILE)
        complain(complaint, "larger than %d KiB", LARGEST_FILE >> 10);
    else
        root = parse_object(text, size, complaint);
    if (file)
        fclose(file);
    free(text);
    return root;
}
