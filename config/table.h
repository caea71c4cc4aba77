/* The rows of the settings table, for the files that read and describe it. */
#ifndef CONFIG_TABLE_H
#define CONFIG_TABLE_H

#include "config/settings.h"

#include <cJSON.h>

typedef enum {
    SETTING_SWITCH, /* bool */
    SETTING_NUMBER, /* int64_t */
    SETTING_TEXT,   /* char * */
    SETTING_CHOICE, /* char *: one of the words in `value_name`, which are separated by '|' */
    SETTING_LIST,   /* TextList: repeated or comma-separated */
    SETTING_PATHS,  /* TextList: repeated */
} SettingType;

typedef struct {
    const char *name; /* as a flag, without the dashes in front */
    SettingType type;
    size_t offset;
    const char *value_name, *default_value;
    int64_t minimum, maximum;
    unsigned commands;
    bool flag_only; /* an argument of one command, which neither variables nor the config set */
    const char *help;
    const char *heading; /* begins a section of --help */
    bool is_lock; /* empty does not mean unset: a secret that failed to arrive must not open the daemon */
    /* Also a key of onnxd.json, which wins. Loading reads it (MODEL_SETTING), so a change loads the model
     * again. */
    bool per_model;
} Setting;

extern const Setting settings_table[];
extern const size_t settings_count;

/* Parses `text` into the setting's field. A list is appended to. */
bool setting_assign(const Setting *setting, const char *text, Settings *settings, Complaint *complaint);
bool setting_assign_json(const Setting *setting, const cJSON *value, Settings *settings,
                         Complaint *complaint);

#endif
