/* The optional settings of one model, from the onnxd.json in its folder. All zeros are the defaults. */
#ifndef CONFIG_MODEL_SETTINGS_H
#define CONFIG_MODEL_SETTINGS_H

#include "config/settings.h"

typedef enum { BATCHING_UNSET, BATCHING_AUTO, BATCHING_ON, BATCHING_OFF } Batching;

typedef struct {
    char *name;
    int64_t version;
} Label;

typedef struct {
    int64_t latest;    /* serve only this many of the highest versions that load */
    int64_t *versions; /* or only these */
    size_t version_count;
    Label *labels;
    size_t label_count;
    Batching batching;
    int64_t max_batch;
    double test_tolerance;
} ModelSettings;

/* Call model_settings_free afterwards, also when it fails. */
bool model_settings_read(const char *path, ModelSettings *settings, Complaint *complaint);
void model_settings_free(ModelSettings *settings);
/* BATCHING_UNSET unless the word is "auto", "on" or "off". */
Batching batching_named(const char *word);

#endif
