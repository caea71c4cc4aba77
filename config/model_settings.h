/* The optional settings of one model, from the onnxd.json and config.pbtxt in its folder.
 * All zeros are the defaults. */
#ifndef CONFIG_MODEL_SETTINGS_H
#define CONFIG_MODEL_SETTINGS_H

#include "config/rollout.h"

typedef enum { BATCHING_UNSET, BATCHING_AUTO, BATCHING_ON, BATCHING_OFF } Batching;

typedef struct {
    char *name;
    int64_t version;
} Label;

/* Triton's names for the classes of one output, one a line. */
typedef struct {
    char *output, *path;
} LabelFile;

enum {
    STATED_OWN_FILE = 1 << 0, /* there is an onnxd.json */
    STATED_POLICY = 1 << 1,   /* and it has "versions" */
    STATED_TRITON_POLICY = 1 << 2,
    STATED_FILE_NAME = 1 << 3,
};

typedef struct {
    unsigned stated;
    char *file_name;   /* of the model in each version's folder, or NULL */
    int64_t latest;    /* serve only this many of the highest versions that load */
    int64_t *versions; /* or only these */
    size_t version_count;
    Label *labels;
    size_t label_count;
    Rollout rollout;
    LabelFile *label_files;
    size_t label_file_count;
    Batching batching;
    int64_t max_batch;
    double test_tolerance;
    Settings own;      /* the `per_model` rows of the settings table; zeros where the file says nothing */
    uint64_t own_hash; /* of what it says of them, and of the label files' names */
} ModelSettings;

/* A text or number that is `per_model`, from what has both `settings` and `model_settings`. */
#define MODEL_SETTING(options, field) ((options)->model_settings->own.field ?: (options)->settings->field)

/* Either path may be NULL, or name no file. The complaint names a file without its folder, so clients may
 * see it. Call model_settings_free afterwards, also when it fails. */
bool model_settings_read(const char *own_path, const char *triton_path, ModelSettings *settings,
                         Complaint *complaint);
/* Whether `next` lacks something that would also be missing from a file that is being written anew. */
bool model_settings_omit(const ModelSettings *next, const ModelSettings *previous);
/* Whether the policy serves a version, given how many higher ones count as the latest. What a roll-out names
 * is served beside those. */
bool model_settings_allow(const ModelSettings *settings, int64_t number, int64_t higher_served);
/* For a setting that loading reads: makes a change to it load the model again. */
void model_settings_hash(ModelSettings *settings, uint64_t seed, const char *text);
void model_settings_free(ModelSettings *settings);
/* BATCHING_UNSET unless the word is "auto", "on" or "off". */
Batching batching_named(const char *word);

#endif
