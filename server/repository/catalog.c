#include "server/repository/catalog.h"
#include "config/model_list.h"
#include "config/triton_config.h"
#include "server/base/log.h"

enum { OMISSION_GRACE_MS = 5000, DEPARTED_KEPT_MS = 60000 };

size_t catalog_position(const Repository *repository, const char *name, bool *found) {
    size_t low = 0, high = repository->model_count;
    *found = false;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = strcmp(name, repository->models[middle]->name);
        if (order == 0) {
            *found = true;
            return middle;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static ModelSettings *departed_settings(const Repository *repository, const char *name) {
    for (Departed *departed = repository->departed; departed; departed = departed->next)
        if (strcmp(departed->name, name) == 0)
            return &departed->settings;
    return NULL;
}

void catalog_forget_departed(Repository *repository, int64_t time) {
    Departed **link = &repository->departed;
    while (*link && (*link)->time >= time)
        link = &(*link)->next;
    for (Departed *old; (old = *link); free(old)) {
        *link = old->next;
        model_settings_free(&old->settings);
        free(old->name);
    }
}

/* Takes the model's name and settings. */
static void remember_departed(Repository *repository, Model *model) {
    Departed *departed = model->settings.stated ? malloc(sizeof *departed) : NULL;
    if (!departed)
        return;
    *departed = (Departed){model->name, model->settings, onnxd_now(), repository->departed};
    repository->departed = departed;
    model->name = NULL;
    model->settings = (ModelSettings){0};
}

static bool is_loaded_at_start(const Takeover *takeover, const char *name) {
    for (size_t i = 0; i < takeover->named.count; i++)
        if (strcmp(takeover->named.items[i], name) == 0 || strcmp(takeover->named.items[i], "*") == 0)
            return true;
    return !takeover->loads_only_named;
}

/* These two are called under the lock, and return NULL without memory. */
static Model *find_or_add_model(Repository *repository, const char *name) {
    bool found;
    size_t position = catalog_position(repository, name, &found);
    if (found)
        return repository->models[position];
    Model **models = realloc(repository->models, (repository->model_count + 1) * sizeof *models);
    if (!models)
        return NULL;
    repository->models = models;
    Model *model = calloc(1, sizeof *model);
    if (!model || !(model->name = strdup(name))) {
        free(model);
        return NULL;
    }
    model->settings_known = true;
    model->unloaded = !is_loaded_at_start(&repository->settings->takeover, name);
    ModelSettings *former = departed_settings(repository, name);
    if (former) {
        model->settings = *former;
        model->omission_since = onnxd_now();
        *former = (ModelSettings){0};
        repository->shadowed_models += model->settings.rollout.has_shadow;
    }
    memmove(models + position + 1, models + position,
            (repository->model_count++ - position) * sizeof *models);
    return models[position] = model;
}

static Version *find_or_add_version(Model *model, int64_t number) {
    Version **link = &model->versions;
    while (*link && (*link)->number > number)
        link = &(*link)->next;
    if (*link && (*link)->number == number)
        return *link;
    Version *version = version_new(number);
    if (!version)
        return NULL;
    version->model = model;
    version->next = *link;
    version->scans_missing = 1;
    return *link = version;
}

static void record_version(Scan *scan, Version *version, Found *found) {
    if (!version->scans_missing) {
        scan_notice(scan, "skipping %s: %s is already version %" PRId64 " of '%s'", found->source.path,
                    version->source.path, version->number, found->name);
        return;
    }
    source_free(&version->source);
    version->source = found->source;
    found->source = (ModelSource){0};
    uint64_t fingerprint = version_fingerprint(version);
    version->settled = fingerprint == version->seen;
    if (!version->settled)
        version->seen_since = onnxd_now();
    version->seen = fingerprint;
    version->scans_missing = 0;
}

/* A pin must outlast the moment between the deletion of its file and the writing of the next. */
static bool omission_may_pass(Model *model, const ModelSettings *settings, bool is_news) {
    if (!model_settings_omit(settings, model_latest_settings(model)))
        return false;
    if (is_news || !model->omission_since)
        model->omission_since = onnxd_now();
    return onnxd_now() - model->omission_since < OMISSION_GRACE_MS * NS_PER_MS;
}

/* The other servers serve only the latest version unless they are told otherwise. */
static bool read_settings(const Repository *repository, const Found *found, ModelSettings *settings,
                          Complaint *complaint) {
    if (!model_settings_read(found->settings_path, found->triton_path, settings, complaint) ||
        (found->entry && !model_list_apply(found->entry, settings, complaint)))
        return false;
    if (repository->settings->takeover.server && !(settings->stated & (STATED_POLICY | STATED_TRITON_POLICY)))
        settings->latest = 1;
    return true;
}

/* Broken settings leave the old ones in force. A model that is not yet served waits for good ones, since the
 * defaults might expose a version that they hold back. Refused ones are read again at each scan, because the
 * cause may pass, as a lack of memory or of permission does. */
static void record_settings(Repository *repository, Model *model, const Found *found, bool patient) {
    uint64_t fingerprint = file_fingerprint(found->settings_path) + file_fingerprint(found->triton_path) +
                           found->list_fingerprint;
    fingerprint += repository->settings->takeover.server != NULL; /* it has a policy without any file */
    bool is_news = fingerprint != model->settings_fingerprint;
    if (!is_news && !model->settings_refused && !model->omission_since)
        return;
    model->settings_fingerprint = fingerprint;
    ModelSettings settings;
    Complaint complaint;
    bool good = read_settings(repository, found, &settings, &complaint);
    if (good && patient && omission_may_pass(model, &settings, is_news)) {
        model_settings_free(&settings);
        return;
    }
    model->omission_since = 0;
    model->settings_refused = !good;
    if (good || is_news)
        model->settings_known = good || model_is_usable(model);
    repository->scan_is_stale |= good && model_latest_settings(model)->file_name && !settings.file_name;
    model_settings_free(good ? &model->next_settings : &settings);
    if (good) {
        model->next_settings = settings;
        model->has_next_settings = true;
    } else if (is_news) {
        log_message(LOG_ERROR, "the settings of '%s' in %s are refused: %s", model->name,
                    path_folder(found->settings_path).text, complaint.text);
    }
    pthread_mutex_lock(&repository->lock);
    free(model->settings_problem);
    model->settings_problem = good ? NULL : strdup(complaint.text);
    pthread_mutex_unlock(&repository->lock);
}

/* While the settings are broken or name no file, the last name holds, until record_settings drops it. */
static Path stated_file(Scan *scan, const char *name, const char *triton_path) {
    const Repository *repository = scan->user;
    ModelSettings fresh;
    Complaint complaint;
    if (!model_settings_read(path_format("%s/onnxd.json", path_folder(triton_path).text).text, NULL, &fresh,
                             &complaint))
        model_settings_free(&fresh);
    fresh.stated = STATED_POLICY; /* so that only the name is read */
    bool known, good = fresh.file_name || !is_file(triton_path) ||
                       triton_config_read(triton_path, &fresh, &complaint);
    size_t position = catalog_position(repository, name, &known);
    const ModelSettings *last =
        known ? model_latest_settings(repository->models[position]) : departed_settings(repository, name);
    const char *own = fresh.file_name ?: last ? last->file_name : NULL;
    Path file = path_format("%s", own ?: repository->settings->model_file ?: "");
    if (!good && !known)
        scan_notice(scan, "%s: %s", triton_path, complaint.text);
    model_settings_free(&fresh);
    return file;
}

static void record_scan(Repository *repository, Scan *scan, bool patient) {
    for (size_t i = 0; i < repository->model_count; i++)
        for (Version *version = repository->models[i]->versions; version; version = version->next)
            version->scans_missing += version->scans_missing < INT_MAX;
    for (size_t i = 0; i < scan_count(scan); i++) {
        Found *found = scan_item(scan, i);
        pthread_mutex_lock(&repository->lock);
        Model *model = find_or_add_model(repository, found->name);
        Version *version = model ? find_or_add_version(model, found->number) : NULL;
        pthread_mutex_unlock(&repository->lock);
        bool first_of_model = version;
        for (const Version *other = version ? model->versions : NULL; other; other = other->next)
            first_of_model &= other->scans_missing > 0;
        if (first_of_model)
            record_settings(repository, model, found, patient);
        if (version)
            record_version(scan, version, found);
    }
}

/* Logs what the last scan did not already say. */
static void log_notices(Repository *repository, Scan *scan) {
    TextList old = repository->notices;
    for (size_t i = 0; i < scan->notices.count; i++) {
        size_t j = 0;
        while (j < old.count && strcmp(old.items[(i + j) % old.count], scan->notices.items[i]) != 0)
            j++;
        if (j == old.count)
            log_message(LOG_WARNING, "%s", scan->notices.items[i]);
    }
    repository->notices = scan->notices;
    scan->notices = old;
}

static Status scan_once(Repository *repository, bool patient) {
    Scan scan = {stated_file, repository};
    Status error = scan_disk(repository->settings, &scan);
    repository->unreadable = error;
    repository->scan_is_stale = false;
    if (!error)
        record_scan(repository, &scan, patient);
    else if (repository->started)
        scan_notice(&scan, "%s; the models stay as they are", onnxd_error_message(error));
    log_notices(repository, &scan);
    scan_free(&scan);
    return error;
}

Status catalog_scan(Repository *repository, bool patient) {
    catalog_forget_departed(repository, patient ? onnxd_now() - DEPARTED_KEPT_MS * NS_PER_MS : INT64_MAX);
    TRY(scan_once(repository, patient));
    return repository->scan_is_stale ? scan_once(repository, patient) : NULL;
}

void catalog_remove_version(Repository *repository, Version *version) {
    pthread_mutex_lock(&repository->lock);
    Version **link = &version->model->versions;
    while (*link != version)
        link = &(*link)->next;
    *link = version->next;
    version->model = NULL;
    pthread_mutex_unlock(&repository->lock);
    version_release(version);
}

void catalog_remove_model(Repository *repository, size_t position) {
    Model *model = repository->models[position];
    pthread_mutex_lock(&repository->lock);
    memmove(repository->models + position, repository->models + position + 1,
            (--repository->model_count - position) * sizeof *repository->models);
    pthread_mutex_unlock(&repository->lock);
    while (model->versions)
        catalog_remove_version(repository, model->versions);
    repository->shadowed_models -= model->settings.rollout.has_shadow;
    remember_departed(repository, model);
    model_settings_free(&model->settings);
    model_settings_free(&model->next_settings);
    free(model->settings_problem);
    free(model->faults);
    free(model->name);
    free(model);
}
