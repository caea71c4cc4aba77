#include "server/protocols/common/answers.h"
#include "config/json_memory.h"
#include "engine/json/text.h"

void reply_json(Job *job, cJSON *json) {
    char *text = json_print_whole(json);
    if (text) {
        write_as_utf8(&job->reply, string_of(text));
        buffer_char(&job->reply, '\n');
    } else {
        job_succeeds(job, out_of_memory());
    }
    cJSON_free(text);
    cJSON_Delete(json);
}

cJSON *reply_append(cJSON *array, cJSON *item) {
    if (cJSON_AddItemToArray(array, item))
        return item;
    cJSON_Delete(item);
    return NULL;
}

static void add_name(const Model *model, void *names) {
    reply_append(names, cJSON_CreateString(model->name));
}

static cJSON *model_list(const Job *job) {
    cJSON *root = cJSON_CreateObject();
    repository_visit(job->service->repository, NULL, add_name, cJSON_AddArrayToObject(root, "models"));
    return root;
}

void answer_model_list(Job *job) {
    reply_json(job, model_list(job));
}

void add_openai_model_keys(cJSON *object, const char *name) {
    cJSON_AddStringToObject(object, "id", name);
    cJSON_AddStringToObject(object, "object", "model");
    cJSON_AddNumberToObject(object, "created", 0);
    cJSON_AddStringToObject(object, "owned_by", "onnxd");
}

void answer_model_list_with_openai_keys(Job *job) {
    cJSON *root = model_list(job), *name;
    cJSON_AddStringToObject(root, "object", "list");
    cJSON *data = cJSON_AddArrayToObject(root, "data");
    cJSON_ArrayForEach (name, cJSON_GetObjectItem(root, "models"))
        add_openai_model_keys(reply_append(data, cJSON_CreateObject()), name->valuestring);
    reply_json(job, root);
}

void answer_readiness(Job *job, bool ready) {
    const Service *service = job->service;
    if (ready) {
        buffer_text(&job->reply, "{\"ready\":true}\n");
        return;
    }
    job->sink.status = STATUS_UNAVAILABLE;
    buffer_format(&job->reply, "{\"ready\":false,\"error\":\"%s\"}\n",
                  service->phase != SERVICE_RUNNING             ? "the daemon is shutting down"
                  : repository_has_started(service->repository) ? "no model takes requests; the log says why"
                                                                : "the models are loading");
}
