/* What Triton's config.pbtxt says about which file answers: version_policy and default_model_filename.
 * The rest of it describes or tunes the model, and is ignored. */
#ifndef CONFIG_TRITON_CONFIG_H
#define CONFIG_TRITON_CONFIG_H

#include "config/model_settings.h"

/* Fills in the file's name, and the policy unless `settings` has one. */
bool triton_config_read(const char *path, ModelSettings *settings, Complaint *complaint);

#endif
