#include "server/tasks/pipelines/ultralytics.h"
#include "engine/compile/metadata.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

enum { USUAL_SIDE = 640 };

/* YOLOv5 writes only names and a stride. */
const char *ultralytics_task(const onnxd_model *model) {
    if (!model_metadata(model, "names"))
        return "";
    return model_metadata(model, "task") ?: model_metadata(model, "stride") ? "detect" : "";
}

bool ultralytics_is_end_to_end(const onnxd_model *model) {
    return strcmp(model_metadata(model, "end2end") ?: "", "True") == 0 ||
           strstr(model_metadata(model, "args") ?: "", "'nms': True");
}

/* "[480, 640]", or one number for both. */
static PixelSize stated_size(const onnxd_model *model) {
    const char *text = model_metadata(model, "imgsz") ?: "";
    char *end;
    int64_t height = strtoll(text + strspn(text, "[( "), &end, 10) ?: USUAL_SIDE;
    return (PixelSize){height, strtoll(end + strspn(end, ", "), NULL, 10) ?: height};
}

Status ultralytics_recipe(const onnxd_model *model, PixelSize size, PhotoRecipe *recipe) {
    size = size.height ? size : stated_size(model);
    TRY(recipe_letterbox(size, recipe));
    if (strcmp(ultralytics_task(model), "classify") != 0)
        return OK;
    recipe->sizing = size.height == size.width ? SIZING_SHORT_SIDE : SIZING_SQUASH;
    recipe->short_side = size.height;
    recipe->filter = FILTER_BILINEAR;
    return OK;
}

/* `at` is after the backslash. Returns the end of the escape. */
static const char *read_escape(const char *at, Buffer *name) {
    size_t wanted = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    char digits[9] = "";
    uint8_t bytes[4];
    if (!wanted || strspn(at + 1, "0123456789abcdefABCDEF") < wanted) {
        buffer_append(name, *at == 'n' ? "\n" : *at == 't' ? "\t" : *at == 'r' ? "\r" : at, 1);
        return at + 1;
    }
    memcpy(digits, at + 1, wanted);
    buffer_append(name, bytes, utf8proc_encode_char((int32_t)strtoul(digits, NULL, 16), bytes));
    return at + 1 + wanted;
}

/* Returns the end of the string, or NULL if there is none. */
static const char *read_string(const char *at, Buffer *name) {
    char quote = *at++;
    if (quote != '\'' && quote != '"')
        return NULL;
    for (name->size = 0; *at && *at != quote;) {
        if (*at == '\\' && at[1])
            at = read_escape(at + 1, name);
        else
            buffer_char(name, *at++);
    }
    return *at ? at + 1 : NULL;
}

static const char *after_spaces(const char *at) {
    return at + strspn(at, " \t\r\n");
}

/* Returns what follows the colon, or NULL unless the key is that number, quoted or not. */
static const char *pass_key(const char *at, size_t number) {
    char *end;
    at += *at == '"' || *at == '\'';
    if (!isdigit((unsigned char)*at) || strtoull(at, &end, 10) != number)
        return NULL;
    at = after_spaces(end + (*end == '"' || *end == '\''));
    return *at == ':' ? after_spaces(at + 1) : NULL;
}

/* {0: 'person', 1: 'bicycle'}, or a list. */
Status ultralytics_each_name(const onnxd_model *model, Status (*take)(void *user, String name), void *user) {
    if (!*ultralytics_task(model))
        return OK;
    const char *at = after_spaces(model_metadata(model, "names"));
    bool has_keys = *at == '{';
    Buffer name = {0};
    Status error = OK;
    at = has_keys || *at == '[' ? after_spaces(at + 1) : NULL;
    for (size_t number = 0; at && !error && *at != (has_keys ? '}' : ']'); number++) {
        at = has_keys ? pass_key(at, number) : at;
        if (!at || !(at = read_string(at, &name)))
            break;
        error = buffer_terminate(&name) ?: take(user, (String){name.data, name.size});
        at = after_spaces(at);
        at = after_spaces(at + (*at == ','));
    }
    buffer_free(&name);
    return error
               ?: at ? OK
                     : invalid_model("\"names\" in the model's metadata is not as Ultralytics writes it");
}
