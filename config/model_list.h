/* TensorFlow Serving's --model_config_file: the models to serve, each with its folder, policy and labels. */
#ifndef CONFIG_MODEL_LIST_H
#define CONFIG_MODEL_LIST_H

#include "config/model_settings.h"
#include "config/text_proto.h"

/* Checks the whole file. `*entries` is the first, and part of `*fields`, which the caller gives to
 * text_proto_free, also when it fails. */
bool model_list_read(const char *path, TextField **fields, const TextField **entries, Complaint *complaint);
/* An entry's "name" or "base_path". */
const char *model_list_text(const TextField *entry, const char *key);
/* Fills in the entry's policy and labels, where the model's own files state none. */
bool model_list_apply(const TextField *entry, ModelSettings *settings, Complaint *complaint);

#endif
