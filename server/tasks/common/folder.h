/* The files that lie beside a model, for the tasks that open it. Each is put on the watch list before it is
 * read, so that it reloads with the weights. */
#ifndef SERVER_TASKS_COMMON_FOLDER_H
#define SERVER_TASKS_COMMON_FOLDER_H

#include "engine/json/tree.h"
#include "engine/runtime/table.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "server/repository/instance.h"

/* tasks_open makes it, as TaskOpening.folder. What is read from it lasts only until the task has opened. */
typedef struct ModelFolder {
    const TaskOpening *opening;
    Arena arena;
    Table trees; /* the JSON files read so far */
} ModelFolder;

/* Whether the setting `task` names the task that is being opened, whatever the files say. */
bool task_is_stated(const TaskOpening *opening);

/* The path of a file in the folder, or else beside the .onnx file; empty if there is none. The neighbours of
 * a lone file may be another model's, so they count only if it is model.onnx, or its task or pooling is
 * stated. */
Status folder_find(ModelFolder *folder, const char *name, Path *path);
/* These two give NULL if there is no such file. */
Status folder_json(ModelFolder *folder, const char *name, const Json **tree);
Status folder_bytes(ModelFolder *folder, const char *name, String *bytes);
/* Fails if there is no tokenizer.json. */
Status folder_tokenizer(ModelFolder *folder, onnxd_budget *budget, Tokenizer **tokenizer);
/* A special token of tokenizer_config.json, such as "eos_token", or NULL. */
Status folder_special_token(ModelFolder *folder, const char *key, const char **token);
/* Whether the class that config.json names ends so, as in "ForSequenceClassification". */
Status folder_class_ends_with(ModelFolder *folder, const char *ending, bool *ends);

/* For an error that should cost the model only its task: makes it opening->problem and returns OK, unless
 * trying again later may cure it. */
Status task_excuse(TaskOpening *opening, Status error);

#endif
