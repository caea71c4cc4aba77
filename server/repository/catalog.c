#include "server/repository/catalog.h"
#include "server/base/log.h"
#include "server/repository/fingerprint.h"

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
    Version *version = calloc(1, sizeof *version);
    if (!version)
        return NULL;
    version->references = 1;
    version->number = number;
    version->model = model;
    version->next = *link;
    version->scans_missing = 1;
    pthread_mutex_init(&version->queue.lock, NULL);
    return *link = version;
}

static void record_version(Scan *scan, Version *version, Found *found) {
    if (!version->scans_missing) {
        scan_notice(scan, "skipping %s: %s is already version %" PRId64 " of '%s'", found->source.path,
                    version->source.path, version->number, found->name);
        return;
    }
    free(version->source.path);
    version->source = found->source;
    found->source.path = NULL;
    uint64_t fingerprint = source_fingerprint(&version->source);
    version->settled = fingerprint == version->seen;
    version->seen = fingerprint;
    version->scans_missing = 0;
}

/* Broken settings leave the old ones in force. A model that is not yet served waits for good ones, since the
 * defaults might expose a version that they hold back. Refused ones are read again at each scan, because the
 * cause may pass, as a lack of memory or of permission does. */
static void record_settings(Repository *repository, Model *model, const char *path) {
    uint64_t fingerprint = file_fingerprint(path);
    if (fingerprint == model->settings_fingerprint && !model->settings_refused)
        return;
    bool is_news = fingerprint != model->settings_fingerprint;
    model->settings_fingerprint = fingerprint;
    ModelSettings settings = {0};
    Complaint complaint;
    bool good = !fingerprint || model_settings_read(path, &settings, &complaint);
    model->settings_refused = !good;
    if (good || is_news)
        model->settings_known = good || model_is_usable(model);
    model_settings_free(good ? &model->next_settings : &settings);
    if (good) {
        model->next_settings = settings;
        model->has_next_settings = true;
    } else if (is_news) {
        log_message(LOG_ERROR, "the settings of '%s' are refused: %s", model->name, complaint.text);
    }
    pthread_mutex_lock(&repository->lock);
    free(model->settings_problem);
    model->settings_problem = good ? NULL : strdup(complaint.text);
    pthread_mutex_unlock(&repository->lock);
}

static void record_scan(Repository *repository, Scan *scan) {
    for (size_t i = 0; i < repository->model_count; i++)
        for (Version *version = repository->models[i]->versions; version; version = version->next)
            version->scans_missing += version->scans_missing < INT_MAX;
    Found *found = (Found *)scan->found.data;
    for (size_t i = 0; i < scan->found.size / sizeof *found; i++) {
        pthread_mutex_lock(&repository->lock);
        Model *model = find_or_add_model(repository, found[i].name);
        Version *version = model ? find_or_add_version(model, found[i].number) : NULL;
        pthread_mutex_unlock(&repository->lock);
        bool first_of_model = version;
        for (const Version *other = version ? model->versions : NULL; other; other = other->next)
            first_of_model &= other->scans_missing > 0;
        if (first_of_model)
            record_settings(repository, model, found[i].settings_path);
        if (version)
            record_version(scan, version, &found[i]);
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

onnxd_error *catalog_scan(Repository *repository) {
    Scan scan;
    onnxd_error *error = scan_disk(repository->settings, &scan);
    if (!error)
        record_scan(repository, &scan);
    else if (repository->ready)
        scan_notice(&scan, "%s; the models stay as they are", onnxd_error_message(error));
    log_notices(repository, &scan);
    scan_free(&scan);
    return error;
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
    model_settings_free(&model->settings);
    model_settings_free(&model->next_settings);
    free(model->settings_problem);
    free(model->name);
    free(model);
}
