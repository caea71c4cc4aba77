#include "config/json_memory.h"

#include <stdlib.h>

static _Thread_local bool ran_out;

static void *allocate(size_t size) {
    void *memory = malloc(size);
    ran_out |= !memory;
    return memory;
}

void json_memory_watch(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate, free});
}

bool json_memory_ran_out(void) {
    bool answer = ran_out;
    ran_out = false;
    return answer;
}

char *json_print_whole(const cJSON *tree) {
    char *text = cJSON_PrintUnformatted(tree);
    if (!json_memory_ran_out())
        return text;
    cJSON_free(text);
    return NULL;
}
