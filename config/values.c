/* Text into the field of one setting. */
#include "config/foreign_flags.h"
#include "config/spelling.h"
#include "config/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool text_list_add(TextList *list, const char *text, size_t size) {
    char **items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return false;
    list->items = items;
    items[list->count] = strndup(text, size);
    return items[list->count] && ++list->count;
}

void text_list_free(TextList *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (TextList){0};
}

static bool assign_switch(const char *text, bool *field, Complaint *complaint) {
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *field = i % 2;
            return true;
        }
    }
    return complain(complaint, "expected true or false, got '%s'", text);
}

static bool assign_number(const Setting *setting, const char *text, int64_t *field, Complaint *complaint) {
    char *end;
    errno = 0;
    *field = strtoll(text, &end, 10);
    if (errno || end == text || end[strspn(end, " \t\r\n")] || *field < setting->minimum ||
        *field > setting->maximum)
        return complain(complaint, "expected a whole number from %" PRId64 " to %" PRId64 ", got '%s'",
                        setting->minimum, setting->maximum, text);
    return true;
}

static bool assign_text(const char *text, size_t size, char **field, Complaint *complaint) {
    free(*field);
    *field = strndup(text, size);
    return *field || complain(complaint, "out of memory");
}

static bool assign_choice(const Setting *setting, const char *text, char **field, Complaint *complaint) {
    for (const char *choice = setting->value_name; *choice; choice += *choice == '|') {
        size_t size = strcspn(choice, "|");
        if (strlen(text) == size && strncasecmp(text, choice, size) == 0)
            return assign_text(choice, size, field, complaint);
        choice += size;
    }
    return complain(complaint, "expected %s, got '%s'", setting->value_name, text);
}

static bool append_words(const char *text, TextList *field, Complaint *complaint) {
    static const char separators[] = ", \t\r\n";
    size_t before = field->count;
    while (*(text += strspn(text, separators))) {
        size_t size = strcspn(text, separators);
        if (!text_list_add(field, text, size))
            return complain(complaint, "out of memory");
        text += size;
    }
    return field->count > before || complain(complaint, "the value is empty");
}

bool setting_assign(const Setting *setting, const char *text, Settings *settings, Complaint *complaint) {
    void *field = (char *)settings + setting->offset;
    if (!*text)
        return complain(complaint, "the value is empty%s",
                        setting->is_lock ? "; to do without these keys, leave the setting out" : "");
    switch (setting->type) {
    case SETTING_SWITCH: return assign_switch(text, field, complaint);
    case SETTING_NUMBER: return assign_number(setting, text, field, complaint);
    case SETTING_TEXT: return assign_text(text, strlen(text), field, complaint);
    case SETTING_CHOICE: return assign_choice(setting, text, field, complaint);
    case SETTING_LIST: return append_words(text, field, complaint);
    case SETTING_PATHS: break;
    }
    return text_list_add(field, text, strlen(text)) || complain(complaint, "out of memory");
}

bool setting_assign_json(const Setting *setting, const cJSON *value, Settings *settings,
                         Complaint *complaint) {
    char number[32];
    bool is_list = setting->type == SETTING_LIST || setting->type == SETTING_PATHS;
    if (setting->is_lock && (cJSON_IsNull(value) || (cJSON_IsArray(value) && !value->child)))
        return setting_assign(setting, "", settings, complaint);
    if (cJSON_IsArray(value) && is_list) {
        for (const cJSON *item = value->child; item; item = item->next)
            if (!setting_assign_json(setting, item, settings, complaint))
                return false;
        return true;
    }
    if (cJSON_IsNull(value))
        return true;
    if (cJSON_IsString(value))
        return setting_assign(setting, value->valuestring, settings, complaint);
    if (cJSON_IsBool(value) && setting->type != SETTING_TEXT && !is_list)
        return setting_assign(setting, cJSON_IsTrue(value) ? "on" : "off", settings, complaint);
    if (!cJSON_IsNumber(value) || setting->type == SETTING_TEXT || is_list)
        return complain(complaint, "expected %s",
                        setting->type == SETTING_NUMBER   ? "a number"
                        : setting->type == SETTING_SWITCH ? "true or false"
                                                          : "a string");
    snprintf(number, sizeof number, "%.15g", value->valuedouble);
    return setting_assign(setting, number, settings, complaint);
}

static void setting_clear(const Setting *setting, Settings *settings) {
    void *field = (char *)settings + setting->offset;
    if (setting->type == SETTING_TEXT || setting->type == SETTING_CHOICE) {
        free(*(char **)field);
        *(char **)field = NULL;
    } else if (setting->type == SETTING_LIST || setting->type == SETTING_PATHS) {
        text_list_free(field);
    }
}

void settings_free(Settings *settings) {
    for (size_t i = 0; i < settings_count; i++)
        setting_clear(&settings_table[i], settings);
    text_list_free(&settings->arguments);
    takeover_free(&settings->takeover);
}
