/* The commands of the program. Each returns an error for exit status 1. */
#ifndef SERVER_COMMANDS_COMMANDS_H
#define SERVER_COMMANDS_COMMANDS_H

#include "config/settings.h"
#include "server/base/common.h"

/* These return what is wrong with the command line, or NULL. */
const char *serve_misuse(const Settings *settings);
const char *health_misuse(const Settings *settings);
const char *ops_misuse(const Settings *settings);
const char *compose_misuse(const Settings *settings);
const char *run_misuse(const Settings *settings);
const char *tokenize_misuse(const Settings *settings);
const char *score_misuse(const Settings *settings);
const char *one_model_misuse(const Settings *settings);

Status serve_command(const Settings *settings);
Status inspect_command(const Settings *settings);
Status health_command(const Settings *settings);
Status compose_command(const Settings *settings);
Status run_command(const Settings *settings);
Status score_command(const Settings *settings);
Status ops_command(const Settings *settings);
Status tokenize_command(const Settings *settings);
Status bench_command(const Settings *settings);

/* Text from files must not steer the terminal: control characters but the line end are escaped as in JSON. */
void print_visibly(FILE *stream, String text);
/* On stderr, with a line end. */
void print_message(const char *prefix, const char *message);

Status engine_from_settings(const Settings *settings, onnxd_engine **engine);
/* These take a model's file or its folder. */
Status read_model_argument(const char *path, const char *model_file, onnxd_graph **graph);
Status load_model_argument(onnxd_engine *engine, const Settings *settings, onnxd_model **model);

#endif
