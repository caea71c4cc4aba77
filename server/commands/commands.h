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
const char *one_model_misuse(const Settings *settings);

onnxd_error *serve_command(const Settings *settings);
onnxd_error *inspect_command(const Settings *settings);
onnxd_error *health_command(const Settings *settings);
onnxd_error *compose_command(const Settings *settings);
onnxd_error *run_command(const Settings *settings);
onnxd_error *ops_command(const Settings *settings);
onnxd_error *bench_command(const Settings *settings);

onnxd_error *engine_from_settings(const Settings *settings, onnxd_engine **engine);
/* These take a model's file or its folder. */
onnxd_error *read_model_argument(const char *path, onnxd_graph **graph);
onnxd_error *load_model_argument(onnxd_engine *engine, const char *path, onnxd_model **model);

#endif
