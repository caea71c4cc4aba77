/* From a model's name to a version: by number, label, share or default. All of it runs under the repository's
 * lock. */
#include "server/repository/catalog.h"

static Version *find_version(const Model *model, int64_t number) {
    Version *version = model->versions;
    while (version && version->number != number)
        version = version->next;
    return version;
}

bool model_is_usable(const Model *model) {
    for (const Version *version = model->versions; version; version = version->next)
        if (version_is_usable(version))
            return true;
    return false;
}

static bool version_may_be_default(const Version *version) {
    return !version->held_back && !rollout_is_shadow(&version->model->settings.rollout, version->number);
}

/* The highest that is usable; failing that, the one whose state best explains why there is none. */
static Version *highest_version(const Model *model) {
    Version *fallback = NULL;
    for (Version *version = model->versions; version; version = version->next) {
        if (!version_may_be_default(version))
            continue;
        if (version_is_usable(version))
            return version;
        if (!fallback || version->state < fallback->state)
            fallback = version;
    }
    return fallback;
}

Version *model_default_version(const Model *model) {
    const Rollout *rollout = &model->settings.rollout;
    return rollout->has_default ? find_version(model, rollout->default_version) : highest_version(model);
}

static Version *select_default(const Model *model, Failure *failure) {
    const Rollout *rollout = &model->settings.rollout;
    Version *version = model_default_version(model);
    if (!version && rollout->has_default)
        fail(failure, STATUS_UNAVAILABLE, "the default of model '%s' is version %" PRId64 ", which it lacks",
             model->name, rollout->default_version);
    else if (!version)
        fail(failure, STATUS_UNAVAILABLE, "model '%s' has no version %s", model->name,
             rollout->has_shadow ? "but its shadow" : "yet");
    return version;
}

Version *model_select(const Model *model, const ModelSpec *spec, Failure *failure) {
    if (!spec_picks_version(spec))
        return select_default(model, failure);
    int64_t number = spec->version;
    for (size_t i = 0; spec->label && i < model->settings.label_count; i++)
        if (strcmp(model->settings.labels[i].name, spec->label) == 0)
            number = model->settings.labels[i].version;
    if (number == ANY_VERSION) {
        const Version *highest = highest_version(model);
        bool is_loading = highest && highest->state == VERSION_PENDING;
        fail(failure, is_loading ? STATUS_UNAVAILABLE : STATUS_NOT_FOUND, "model '%s' has no label '%s'%s",
             model->name, spec->label, is_loading ? " yet: it is loading" : "");
        return NULL;
    }
    Version *version = find_version(model, number);
    if (!version)
        fail(failure, STATUS_NOT_FOUND, "model '%s' has no version %" PRId64, model->name, number);
    return version;
}

Version *model_select_for_status(const Model *model, const ModelSpec *spec, Failure *failure) {
    return spec_picks_version(spec) ? model_select(model, spec, failure) : model_default_version(model);
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (size_t i = 0; text[i] && i < LONGEST_ROUTING_KEY; i++)
        hash = (hash ^ (unsigned char)text[i]) * 0x100000001B3;
    return hash * 0x100000001B3;
}

/* Users stay on their side across replicas and releases only while this stays as it is. */
static uint64_t hash_key(const char *model, const char *key) {
    uint64_t hash = hash_text(hash_text(0xCBF29CE484222325, model), key);
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    return (hash ^ hash >> 29) * 0xBF58476D1CE4E5B9;
}

/* Steps of the golden ratio meet the shares closely over any stretch of requests. */
Version *model_route(Model *model, const ModelSpec *spec, Failure *failure) {
    const Rollout *rollout = &model->settings.rollout;
    bool has_key = spec->routing_key && *spec->routing_key;
    if (!rollout->share_count || spec_picks_version(spec) || !(has_key || spec->predicts))
        return model_select(model, spec, failure);
    uint64_t draw = has_key ? hash_key(model->name, spec->routing_key) : (model->draws += 0x9E3779B97F4A7C15);
    Version *version = find_version(model, rollout_draw(rollout, (double)(draw >> 11) * 0x1p-53));
    return version && version_is_usable(version) ? version : select_default(model, failure);
}

Version *model_substitute(const Model *model, const Version *failed) {
    bool has_default = model->settings.rollout.has_default;
    Version *other = has_default ? model_default_version(model) : model->versions;
    while (other && !has_default &&
           (other->number >= failed->number || !version_is_usable(other) || !version_may_be_default(other)))
        other = other->next;
    return other && other != failed && version_is_usable(other) ? other : NULL;
}

Version *model_shadow_of(const Model *model, const Version *answering) {
    const Rollout *rollout = &model->settings.rollout;
    Version *shadow = rollout->has_shadow ? find_version(model, rollout->shadow_version) : NULL;
    return shadow == answering ? NULL : shadow;
}

double version_share(const Version *version) {
    const Model *model = version->model;
    const Rollout *rollout = &model->settings.rollout;
    double own = 0, others = 0;
    for (const TrafficShare *share = rollout->shares; share && share < rollout->shares + rollout->share_count;
         share++) {
        const Version *taker = find_version(model, share->version);
        if (taker && version_is_usable(taker))
            *(taker == version ? &own : &others) += share->percent;
    }
    return (version == model_default_version(model) ? MAX(100 - others, 0) : own) / 100;
}

/* A version that is still loading is no fault yet. */
static void check_reference(const Model *model, const char *what, const char *name, int64_t number,
                            Buffer *faults) {
    const Version *version = find_version(model, number);
    const char *fault = !version                             ? "is not on the disk"
                        : version->state == VERSION_FAILED   ? "failed to load"
                        : version->state == VERSION_EXCLUDED ? "the version policy leaves out"
                                                             : NULL;
    if (fault)
        buffer_format(faults, "%s%s \"%s\" names version %" PRId64 ", which %s", faults->size ? "; " : "",
                      what, name, number, fault);
}

void model_list_faults(const Model *model, Buffer *faults) {
    const ModelSettings *settings = &model->settings;
    const Rollout *rollout = &settings->rollout;
    bool default_has_share = false;
    for (size_t i = 0; i < rollout->share_count; i++) {
        check_reference(model, "the key", "traffic", rollout->shares[i].version, faults);
        default_has_share |= rollout->shares[i].version == rollout->default_version;
    }
    if (rollout->has_default && !default_has_share)
        check_reference(model, "the key", "default", rollout->default_version, faults);
    if (rollout->has_shadow)
        check_reference(model, "the key", "shadow", rollout->shadow_version, faults);
    for (size_t i = 0; i < settings->label_count; i++)
        check_reference(model, "the label", settings->labels[i].name, settings->labels[i].version, faults);
}
