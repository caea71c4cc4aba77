/* The tasks that a model's folder can give it, besides plain tensors. */
#ifndef SERVER_TASKS_TABLE_H
#define SERVER_TASKS_TABLE_H

#include "server/serving/task.h"

/* Opens the first that knows the model, if any does. */
Status tasks_open(TaskOpening *opening);

extern const TaskTable task_table;

#endif
