#include "server/protocols/oip/control.h"

static const char *reason_of(const Version *version) {
    if (version->state != VERSION_EXCLUDED)
        return version->problem ?: "";
    return version->model->unloaded ? "unloaded" : "the model's version policy leaves it out";
}

typedef struct {
    bool only_ready;
    OipIndexVisit *visit;
    void *user;
} IndexListing;

static void list_model(const Model *model, void *user) {
    const IndexListing *listing = user;
    for (const Version *version = model->versions; version; version = version->next) {
        bool ready = version_is_usable(version);
        const char *state = ready ? "READY" : version->state == VERSION_PENDING ? "LOADING" : "UNAVAILABLE";
        if (ready || !listing->only_ready)
            listing->visit(&(OipIndexEntry){model->name, version->number, state, reason_of(version)},
                           listing->user);
    }
}

void oip_index(Service *service, bool only_ready, OipIndexVisit *visit, void *user) {
    repository_visit(service->repository, NULL, list_model, &(IndexListing){only_ready, visit, user});
}

Status oip_control_check_parameter(String key) {
    static const char file[] = "file:";
    if (!string_is(key, "config") && (key.size < strlen(file) || memcmp(key.data, file, strlen(file)) != 0))
        return NULL;
    return invalid_input(
        "the parameter '%.*s' is refused: put the model in the repository, and send only its name",
        STRING_ARGS(key));
}

bool oip_control_begin(Service *service, OipAction action, const char *name, Failure *failure) {
    if (!service->settings->model_control)
        return fail(failure, STATUS_FORBIDDEN,
                    "loading and unloading by request are off; start the daemon with --model-control");
    /* A model that is unknown now may be found by the scan that follows. */
    return repository_set_unloaded(service->repository, name, action == OIP_UNLOAD) || action == OIP_LOAD ||
           fail_unknown_model(failure, name);
}

static void check_loaded(const Model *model, void *failure) {
    for (const Version *version = model->versions; version; version = version->next) {
        if (version->problem)
            fail(failure, STATUS_BAD_REQUEST, "model '%s' version %" PRId64 " failed to load: %s",
                 model->name, version->number, version->problem);
    }
    if (model->settings_problem)
        fail(failure, STATUS_BAD_REQUEST, "the settings of '%s' are refused: %s", model->name,
             model->settings_problem);
    if (!model_is_usable(model))
        fail(failure, STATUS_UNAVAILABLE, "no version of '%s' is loaded; the repository's index says why",
             model->name);
}

static void check_unloaded(const Model *model, void *failure) {
    if (model_is_usable(model))
        fail(failure, STATUS_UNAVAILABLE, "model '%s' is still loaded; try again", model->name);
}

bool oip_control_end(Service *service, OipAction action, const char *name, Failure *failure) {
    if (action == OIP_UNLOAD)
        repository_visit(service->repository, name, check_unloaded, failure);
    else if (!repository_visit(service->repository, name, check_loaded, failure))
        fail_unknown_model(failure, name);
    return !failure->error;
}
