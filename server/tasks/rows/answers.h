/* Rows for the tasks that take texts or photos, and their answers as columns. For this folder only. */
#ifndef SERVER_TASKS_ROWS_ANSWERS_H
#define SERVER_TASKS_ROWS_ANSWERS_H

#include "server/tasks/rows/rows.h"

/* Gives the features the ports of such a task, if the model has one. */
void answers_choose_ports(const Task *task, FeatureSet *features);
Status answers_submit(RowSet *rows);
Status answers_results(Job *job, Results *results);

#endif
