/* What Triton's config.pbtxt says about which file answers: version_policy and default_model_filename;
 * and its outputs' label files. The rest of it describes or tunes the model, and is ignored. */
#ifndef CONFIG_TRITON_CONFIG_H
#define CONFIG_TRITON_CONFIG_H

#include "config/model_settings.h"
#include "config/text_proto.h"

/* Fills in the file's name, and the policy unless `settings` has one. */
bool triton_config_read(const char *path, ModelSettings *settings, Complaint *complaint);
/* The policy in the field `key`, if there is one. TensorFlow Serving's have the same form. */
bool version_policy_read(const TextField *fields, const char *key, ModelSettings *settings,
                         Complaint *complaint);

#endif
