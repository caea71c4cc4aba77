#include "server/tasks/table.h"
#include "server/tasks/tensors/tensors.h"

static const Task *const tasks[] = {
    &tensors_task,
};

Status tasks_open(TaskOpening *opening) {
    for (size_t i = 0; i < COUNT_OF(tasks) && !opening->state; i++) {
        opening->task = tasks[i];
        if (tasks[i]->open)
            TRY(tasks[i]->open(opening));
    }
    if (!opening->state)
        opening->task = NULL;
    return OK;
}
