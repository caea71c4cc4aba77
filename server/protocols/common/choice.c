#include "server/protocols/common/choice.h"
#include "server/protocols/common/body.h"

enum { MOST_NAMES_LISTED = 20 };

typedef struct {
    Job *job;
    const Task *task;
    bool takes_all;
    size_t count, loading;
    Buffer names;
} Candidates;

/* One that has never been loaded could have any, and one that has failed since may still be the one meant. */
static bool could_have(const Version *version, const Task *task) {
    if (!version || version->state == VERSION_EXCLUDED)
        return false;
    if (version->state == VERSION_STANDBY && !version->metrics.loads)
        return true;
    return version->task && (!task || version->task == task);
}

static void consider(const Model *model, void *user) {
    Candidates *found = user;
    Failure failure = {0};
    const Version *version = model_select(model, &(ModelSpec){.version = ANY_VERSION}, &failure);
    onnxd_error_free(failure.error);
    found->loading += version && version->state == VERSION_PENDING;
    if (!found->takes_all && !could_have(version, found->task))
        return;
    if (found->count <= MOST_NAMES_LISTED)
        buffer_format(&found->names, "%s%s", found->count ? ", " : "",
                      found->count < MOST_NAMES_LISTED ? model->name : "and more (GET /v1/models)");
    if (!found->count++)
        job_name_model(found->job, string_of(model->name), ANY_VERSION, NULL);
}

/* Names the job's model after the first of them. */
static bool gather(Candidates *found) {
    repository_visit(found->job->service->repository, NULL, consider, found);
    return job_succeeds(found->job, buffer_terminate(&found->names));
}

static bool refuse_choice(Job *job, const Candidates *suited, const Candidates *all) {
    const char *task = suited->task ? suited->task->name : "texts or photos";
    job->spec.name = NULL;
    if (suited->count > 1)
        return fail(&job->failure, STATUS_NOT_FOUND,
                    "several models could be for %s (%s): name one, in \"model\" or under /models/<name>/",
                    task, suited->names.data);
    if (suited->loading)
        return fail(&job->failure, STATUS_UNAVAILABLE, "the models are loading");
    return fail(&job->failure, STATUS_NOT_FOUND, "no model is for %s; the daemon has %s", task,
                all->count ? all->names.data : "none");
}

/* While the daemon starts, the only one so far may not be the one that was meant. */
bool choose_only_model_for(Job *job, const Task *task) {
    Candidates all = {job, .takes_all = true}, suited = {job, task};
    bool has_started = repository_has_started(job->service->repository);
    bool chosen =
        gather(&all) &&
        (all.count == 1 || (gather(&suited) && ((suited.count == 1 && (has_started || !suited.loading)) ||
                                                refuse_choice(job, &suited, &all))));
    buffer_free(&all.names);
    buffer_free(&suited.names);
    return chosen;
}

static void ignore(const Model *model, void *user) {
    (void)model, (void)user;
}

bool choose_model_of_body(Job *job, const Task *task) {
    String name = {0};
    if (!job_succeeds(job, field_text(body_of(job), "model", &name)))
        return false;
    if (!name.size)
        return choose_only_model_for(job, task);
    if (strlen(name.data) == name.size &&
        repository_visit(job->service->repository, name.data, ignore, NULL)) {
        job_name_model(job, name, ANY_VERSION, NULL);
        return true;
    }
    Candidates all = {job, .takes_all = true};
    if (gather(&all))
        fail(&job->failure, STATUS_NOT_FOUND, "no model is named '%.*s'; the daemon has %s",
             STRING_ARGS(name), all.count ? all.names.data : "none");
    job->spec.name = NULL;
    buffer_free(&all.names);
    return false;
}
