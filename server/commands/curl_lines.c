#include "server/tasks/generation/run.h" /* first, for the engine's dtype_size */

#include "config/table.h"
#include "engine/json/text.h"
#include "server/base/json/value_writer.h"
#include "server/base/words.h"
#include "server/commands/curl_lines.h"
#include "server/protocols/tensorflow/predict.h"
#include "server/repository/layout.h"
#include "server/tasks/pipelines/pipelines.h"
#include "server/tasks/rows/features.h"
#include "server/tasks/speech/speech.h"

#define ADDRESS " http://127.0.0.1:8501"

enum { MOST_ELEMENTS_SHOWN = 200 };

void json_request_write(Buffer *out, const onnxd_signature *signature, const Values *inputs) {
    buffer_text(out, "{\"inputs\":");
    columns_write(out, signature->inputs, inputs);
    buffer_char(out, '}');
}

/* As one word for the shell. */
static void write_shell_word(Buffer *out, String word) {
    buffer_char(out, '\'');
    for (size_t i = 0; i < word.size; i++)
        buffer_append(out, word.data[i] == '\'' ? "'\\''" : word.data + i, word.data[i] == '\'' ? 4 : 1);
    buffer_char(out, '\'');
}

/* Frees the body. */
static void write_curl(Buffer *out, Buffer *body) {
    buffer_text(out, "  curl -d ");
    write_shell_word(out, (String){body->data, body->size});
    buffer_free(body);
}

static void write_address(Buffer *out, const char *before, String name, const char *after) {
    buffer_format(out, ADDRESS "%s", before);
    percent_encode(out, name, "-_.~");
    buffer_format(out, "%s\n", after);
}

/* The model's path, and the settings that chose its file and its task. */
static void write_model_arguments(Buffer *out, const Settings *settings) {
    write_shell_word(out, string_of(settings->arguments.items[0]));
    for (const Setting *setting = settings_table; setting < settings_table + settings_count; setting++) {
        if (!setting->per_model || (setting->type != SETTING_TEXT && setting->type != SETTING_CHOICE))
            continue;
        const char *value = *(char *const *)((const char *)settings + setting->offset);
        if (value && strcmp(value, setting->default_value ?: "") != 0) {
            buffer_format(out, " --%s ", setting->name);
            write_shell_word(out, string_of(value));
        }
    }
}

/* For the routes that find the model's name in the body. */
static void write_named_request(Buffer *out, String name, const char *route, const char *members) {
    Buffer body = {0};
    buffer_text(&body, "{\"model\":");
    json_write_string(&body, name);
    buffer_format(&body, ",%s}", members);
    write_curl(out, &body);
    buffer_format(out, ADDRESS "%s\n", route);
}

static void write_task_request(Buffer *out, const TaskOpening *opening, String name) {
    const Task *task = opening->task;
    if (task == &generation_task && !((const LanguageModel *)opening->state)->chat_problem) {
        write_named_request(out, name, "/v1/chat/completions",
                            "\"messages\":[{\"role\":\"user\",\"content\":\"Hello\"}],\"max_tokens\":16");
    } else if (task == &generation_task) {
        write_named_request(out, name, "/v1/completions", "\"prompt\":\"The cat\",\"max_tokens\":16");
    } else if (task == &embeddings_task) {
        write_named_request(out, name, "/v1/embeddings", "\"input\":[\"A cat sleeps.\"]");
    } else if (task == &reranking_task) {
        write_named_request(out, name, "/v1/rerank",
                            "\"query\":\"Who sleeps?\",\"documents\":[\"A cat sleeps.\",\"Rates rose.\"]");
    } else if (task == &speech_task) {
        buffer_text(out, "  curl -F file=@recording.wav --form-string model=");
        write_shell_word(out, name);
        buffer_text(out, ADDRESS "/v1/audio/transcriptions\n");
    } else if (task_takes_photos(task) || task_takes_texts(task)) {
        buffer_text(out, task_takes_photos(task) ? "  curl --data-binary @photo.jpg"
                                                 : "  curl -d '{\"inputs\":\"Ada lives in London.\"}'");
        write_address(out, "/models/", name, "");
    }
}

/* Several columns, with names that somebody gave them. */
static bool is_table_to_show(const FeatureSet *features) {
    return !features->obstacle && !features->is_for_pipeline && features->items && features->required > 1 &&
           features->required <= MOST_ELEMENTS_SHOWN && (features->has_own_names || features->port_count > 1);
}

/* A sample's elements are all alike, so the first stands for any column of its input. */
static void write_cell(Buffer *out, const Feature *feature, const onnxd_value *input) {
    Buffer array = {0};
    json_write_array(&array, feature->dtype, onnxd_tensor_data(input), 1, 0);
    if (array.size > 2)
        buffer_append(out, array.data + 1, array.size - 2);
    buffer_free(&array);
}

static void write_table_request(Buffer *out, const FeatureSet *features, const Values *inputs, String name) {
    Buffer body = {0};
    buffer_text(&body, "{\"dataframe_records\":[{");
    for (size_t i = 0; i < features->required; i++) {
        const Feature *feature = &features->items[i];
        buffer_text(&body, i ? "," : "");
        json_write_string(&body, feature->name);
        buffer_char(&body, ':');
        write_cell(&body, feature, inputs->items[feature->input]);
    }
    buffer_text(&body, "}]}");
    write_curl(out, &body);
    write_address(out, "/v1/models/", name, ":predict");
}

static void write_tensor_request(Buffer *out, const TaskOpening *opening, const Values *inputs, String name) {
    size_t elements = 0;
    for (size_t i = 0; i < inputs->count; i++)
        elements += value_element_count(inputs->items[i]);
    if (elements > MOST_ELEMENTS_SHOWN) {
        buffer_text(out, "  onnxd inspect ");
        write_model_arguments(out, opening->options->settings);
        buffer_text(out, " --sample json | curl --data-binary @-");
    } else {
        Buffer body = {0};
        json_request_write(&body, onnxd_model_signature(opening->model), inputs);
        write_curl(out, &body);
    }
    write_address(out, "/v1/models/", name, ":predict");
}

void curl_lines_write(Buffer *out, const TaskOpening *opening, const Values *inputs) {
    const char *path = opening->options->settings->arguments.items[0];
    Path folder_name = folder_model_name(path);
    String name = is_folder(path) ? string_of(folder_name.text) : path_stem(path);
    buffer_text(out, "\nSample requests, for `onnxd serve ");
    write_model_arguments(out, opening->options->settings);
    if (is_folder(path) && !folder_describes_model(path)) {
        buffer_text(out, " --model-name ");
        write_shell_word(out, name);
    }
    buffer_text(out, "`\n");
    if (opening->task && !opening->problem)
        write_task_request(out, opening, name);
    else if (is_table_to_show(opening->features))
        write_table_request(out, opening->features, inputs, name);
    write_tensor_request(out, opening, inputs, name);
}
