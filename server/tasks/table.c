#include "server/tasks/table.h"
#include "engine/generate/decoder.h"
#include "server/tasks/common/folder.h"
#include "server/tasks/generation/generation.h"
#include "server/tasks/pipelines/pipelines.h"
#include "server/tasks/rows/features.h"
#include "server/tasks/speech/speech.h"
#include "server/tasks/tensors/tensors.h"

static const Task *const tasks[] = {
    &speech_task,
    &generation_task,
    &tensors_task,
    &embeddings_task,
    &reranking_task, /* before other classifiers, as it is one */
    &text_classification_task,
    &token_classification_task,
    &image_classification_task,
    &object_detection_task,
};

static Status open_first_that_suits(TaskOpening *opening) {
    bool is_stated = MODEL_SETTING(opening->options, task);
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        opening->task = tasks[i];
        if (tasks[i]->open && (!is_stated || task_is_stated(opening)))
            TRY(tasks[i]->open(opening));
        if (opening->state || opening->problem)
            return OK;
    }
    opening->task = NULL;
    return OK;
}

Status tasks_open(TaskOpening *opening) {
    ModelFolder folder = {opening, {opening->options->memory}};
    opening->folder = &folder;
    Status error = open_first_that_suits(opening) ?: features_open(opening);
    opening->folder = NULL;
    arena_free(&folder.arena);
    return error;
}

const TaskTable task_table = {tasks_open, decoders_kept_bytes};
