/* cJSON does not report a failed allocation: a tree just lacks the member, and a parse looks like bad syntax.
 */
#ifndef CONFIG_JSON_MEMORY_H
#define CONFIG_JSON_MEMORY_H

#include <cJSON.h>
#include <stdbool.h>

/* Call it before any other thread uses cJSON. */
void json_memory_watch(void);
/* Whether cJSON has gone without memory on this thread since the last call. */
bool json_memory_ran_out(void);
/* Compact text for cJSON_free, or NULL if building or printing the tree ran out of memory. */
char *json_print_whole(const cJSON *tree);

#endif
