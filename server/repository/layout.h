/* What a folder holds, as people and tools lay models out. */
#ifndef SERVER_REPOSITORY_LAYOUT_H
#define SERVER_REPOSITORY_LAYOUT_H

#include "engine/json/tree.h"
#include "server/base/files.h"

bool has_onnx_extension(const char *name);
/* Whether its own files show that the folder is one model's: a tokenizer, a config with a model_type. */
bool folder_describes_model(const char *folder);
/* Of config.json and genai_config.json, either of which may be NULL. */
bool configs_name_whisper(const Json *config, const Json *genai);
/* The name of the model that a folder is: its own, or for a snapshot in the Hugging Face cache that of its
 * repository. */
Path folder_model_name(const char *folder);

#endif
