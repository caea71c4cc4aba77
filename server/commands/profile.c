#include "server/commands/profile.h"
#include "config/json_memory.h"
#include "server/base/files.h"
#include "server/commands/commands.h"

#include <stdio.h>

typedef struct {
    const char *node, *op; /* no node in a total by operator */
    double ns, flops, calls;
} Total;

static size_t event_count(const Profile *profile) {
    return profile->events.size / sizeof(onnxd_profile_event);
}

void profile_begin_run(Profile *profile) {
    profile->last_run = event_count(profile);
    profile->runs++;
}

void profile_record(void *profile, const onnxd_profile_event *event) {
    Profile *self = profile;
    pthread_mutex_lock(&self->lock);
    buffer_append(&self->events, event, sizeof *event);
    pthread_mutex_unlock(&self->lock);
}

static int by_name(const void *left, const void *right) {
    const Total *a = left, *b = right;
    int order = strcmp(a->op, b->op);
    return order || !a->node ? order : strcmp(a->node, b->node);
}

static int slowest_first(const void *left, const void *right) {
    const Total *a = left, *b = right;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

/* Merges the totals of the same name, and returns how many are left. */
static size_t merge_totals(Total *totals, size_t count) {
    size_t kept = 0;
    qsort(totals, count, sizeof *totals, by_name);
    for (size_t i = 0; i < count; i++) {
        if (kept && by_name(&totals[kept - 1], &totals[i]) == 0) {
            totals[kept - 1].ns += totals[i].ns;
            totals[kept - 1].flops += totals[i].flops;
            totals[kept - 1].calls += totals[i].calls;
        } else {
            totals[kept++] = totals[i];
        }
    }
    qsort(totals, kept, sizeof *totals, slowest_first);
    return kept;
}

static void add_totals(cJSON *list, const Total *totals, size_t count, int runs) {
    double all_ns = 0;
    for (size_t i = 0; i < count; i++)
        all_ns += totals[i].ns;
    for (const Total *total = totals; list && total < totals + count; total++) {
        cJSON *row = cJSON_CreateObject();
        cJSON_AddItemToArray(list, row);
        if (total->node)
            cJSON_AddStringToObject(row, "node", total->node);
        cJSON_AddStringToObject(row, "op", total->op);
        cJSON_AddNumberToObject(row, "calls", total->calls / runs);
        cJSON_AddNumberToObject(row, "ms", total->ns / runs / NS_PER_MS);
        cJSON_AddNumberToObject(row, "percent", all_ns > 0 ? 100 * total->ns / all_ns : 0);
        cJSON_AddNumberToObject(row, "gflops", total->ns > 0 ? total->flops / total->ns : 0);
    }
}

Status profile_report(Profile *profile, cJSON *report) {
    TRY(buffer_check(&profile->events));
    const onnxd_profile_event *events = (const onnxd_profile_event *)profile->events.data;
    size_t count = event_count(profile);
    Total *totals = calloc(count + 1, sizeof *totals);
    if (!totals)
        return out_of_memory();
    for (size_t i = 0; i < count; i++)
        totals[i] = (Total){events[i].node ? events[i].node : "", events[i].op,
                            (double)(events[i].end - events[i].start), events[i].flops, 1};
    count = merge_totals(totals, count);
    add_totals(cJSON_AddArrayToObject(report, "nodes"), totals, count, profile->runs);
    for (size_t i = 0; i < count; i++)
        totals[i].node = NULL;
    count = merge_totals(totals, count);
    add_totals(cJSON_AddArrayToObject(report, "operators"), totals, count, profile->runs);
    free(totals);
    return NULL;
}

static double number_of(const cJSON *row, const char *key) {
    return cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(row, key));
}

static const char *text_of(const cJSON *row, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(row, key));
    return text ? text : "";
}

static void print_table(const cJSON *report, const char *key, const char *last_heading) {
    const cJSON *row;
    printf("\n%10s %6s %8s %6s  %-24s %s\n", "ms", "%", "GFLOP/s", "calls", "operator", last_heading);
    cJSON_ArrayForEach (row, cJSON_GetObjectItemCaseSensitive(report, key)) {
        printf("%10.4f %6.1f ", number_of(row, "ms"), number_of(row, "percent"));
        printf(number_of(row, "gflops") > 0 ? "%8.1f" : "       -", number_of(row, "gflops"));
        printf(" %6.0f  %-24s ", number_of(row, "calls"), text_of(row, "op"));
        print_visibly(stdout, string_of(text_of(row, "node")));
        putchar('\n');
    }
}

void profile_print(const cJSON *report) {
    print_table(report, "nodes", "node");
    print_table(report, "operators", "");
}

Status profile_write_trace(Profile *profile, const char *path) {
    TRY(buffer_check(&profile->events));
    const onnxd_profile_event *events = (const onnxd_profile_event *)profile->events.data;
    cJSON *trace = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(trace, "traceEvents");
    int64_t origin = INT64_MAX;
    for (size_t i = profile->last_run; i < event_count(profile); i++)
        origin = events[i].start < origin ? events[i].start : origin;
    for (size_t i = profile->last_run; list && i < event_count(profile); i++) {
        cJSON *span = cJSON_CreateObject();
        cJSON_AddItemToArray(list, span);
        cJSON_AddStringToObject(span, "name", events[i].op);
        cJSON_AddStringToObject(span, "ph", "X");
        cJSON_AddNumberToObject(span, "ts", (double)(events[i].start - origin) / 1e3);
        cJSON_AddNumberToObject(span, "dur", (double)(events[i].end - events[i].start) / 1e3);
        cJSON_AddNumberToObject(span, "pid", 1);
        cJSON_AddNumberToObject(span, "tid", events[i].thread);
        cJSON_AddStringToObject(cJSON_AddObjectToObject(span, "args"), "node",
                                events[i].node ? events[i].node : "");
    }
    char *text = json_print_whole(trace);
    Status error = text ? file_write(path, &(Buffer){.data = text, .size = strlen(text)}) : out_of_memory();
    cJSON_free(text);
    cJSON_Delete(trace);
    return error;
}
