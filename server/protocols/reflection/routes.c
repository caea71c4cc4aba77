/* gRPC's reflection, in its two versions, which differ only in name. reflection.mk makes the descriptors. */
#include "server/protocols/common/message.h"
#include "server/protocols/reflection/reflection.pb-c.h"

typedef Grpc__Reflection__V1__Named ReflectedName;
typedef Grpc__Reflection__V1__Outline ReflectedFile;
typedef Grpc__Reflection__V1__Request ReflectionRequest;
typedef Grpc__Reflection__V1__Response ReflectionResponse;

static const uint8_t descriptor_set[] = {
#include "service_descriptors.h"
};

/* All of it is in the job's arena. */
typedef struct {
    size_t count;
    ProtobufCBinaryData *bytes;
    ReflectedFile **files;
} ReflectedSet;

static void *take_room(void *job, size_t size) {
    return message_room(job, size);
}

static void keep_room(void *job, void *room) {
    (void)job, (void)room;
}

static bool read_set(Job *job, ReflectedSet *set) {
    ProtobufCAllocator allocator = {take_room, keep_room, job};
    Grpc__Reflection__V1__Files *all =
        grpc__reflection__v1__files__unpack(&allocator, sizeof descriptor_set, descriptor_set);
    if (!all)
        return false;
    *set = (ReflectedSet){all->n_file_descriptor_proto, all->file_descriptor_proto};
    set->files = (ReflectedFile **)message_room(job, set->count * sizeof *set->files);
    for (size_t i = 0; set->files && i < set->count; i++)
        set->files[i] =
            grpc__reflection__v1__outline__unpack(&allocator, set->bytes[i].len, set->bytes[i].data);
    return !job->reply.error;
}

/* What follows `name` and a dot; empty if the symbol ends with the name; else NULL. */
static const char *within(const char *symbol, const char *name) {
    size_t size = strlen(name);
    if (strncmp(symbol, name, size) != 0 || (symbol[size] && symbol[size] != '.'))
        return NULL;
    return symbol + size + (symbol[size] == '.');
}

static bool is_within_any(const char *symbol, ReflectedName *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (within(symbol, names[i]->name))
            return true;
    return false;
}

static bool has_symbol(const ReflectedFile *file, const char *symbol) {
    const char *rest = within(symbol + (*symbol == '.'), file->package);
    return rest && (is_within_any(rest, file->message_type, file->n_message_type) ||
                    is_within_any(rest, file->enum_type, file->n_enum_type) ||
                    is_within_any(rest, file->service, file->n_service));
}

static bool has_name(const ReflectedFile *file, const char *name) {
    return strcmp(file->name, name) == 0;
}

/* The set's count if there is none. */
static size_t find_file(const ReflectedSet *set, bool (*matches)(const ReflectedFile *, const char *),
                        const char *text) {
    size_t index = 0;
    while (index < set->count && !matches(set->files[index], text))
        index++;
    return index;
}

static void reply_not_found(Job *job, ReflectionResponse response) {
    Grpc__Reflection__V1__Problem problem = GRPC__REFLECTION__V1__PROBLEM__INIT;
    problem.error_code = GRPC_NOT_FOUND;
    problem.error_message = "onnxd has no such file, symbol or extension";
    response.error_response = &problem;
    reply_message(job, &response.base);
}

/* With the files that it imports, which import no others. */
static void reply_file(Job *job, ReflectionResponse response, const ReflectedSet *set, size_t index) {
    if (index == set->count) {
        reply_not_found(job, response);
        return;
    }
    const ReflectedFile *file = set->files[index];
    Grpc__Reflection__V1__Files files = GRPC__REFLECTION__V1__FILES__INIT;
    ProtobufCBinaryData *list = message_room(job, (1 + file->n_dependency) * sizeof *list);
    for (size_t i = 0; list && i <= file->n_dependency; i++)
        list[files.n_file_descriptor_proto++] =
            set->bytes[i ? find_file(set, has_name, file->dependency[i - 1]) : index];
    files.file_descriptor_proto = list;
    response.file_descriptor_response = &files;
    reply_message(job, &response.base);
}

static void reply_services(Job *job, ReflectionResponse response, const ReflectedSet *set) {
    Grpc__Reflection__V1__Services services = GRPC__REFLECTION__V1__SERVICES__INIT;
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += set->files[i]->n_service;
    services.service = (ReflectedName **)message_list(job, &grpc__reflection__v1__named__descriptor, count);
    for (size_t i = 0; services.service && i < set->count; i++) {
        for (size_t j = 0; j < set->files[i]->n_service; j++)
            services.service[services.n_service++]->name = message_text(
                job, path_format("%s.%s", set->files[i]->package, set->files[i]->service[j]->name).text);
    }
    response.list_services_response = &services;
    reply_message(job, &response.base);
}

/* No type of ours has any. */
static void reply_extensions(Job *job, ReflectionResponse response, const ReflectedSet *set, char *type) {
    Grpc__Reflection__V1__Extensions none = GRPC__REFLECTION__V1__EXTENSIONS__INIT;
    if (find_file(set, has_symbol, type) == set->count) {
        reply_not_found(job, response);
        return;
    }
    none.base_type_name = type;
    response.all_extension_numbers_response = &none;
    reply_message(job, &response.base);
}

#define ASKS_FOR(kind) GRPC__REFLECTION__V1__REQUEST__MESSAGE_REQUEST_##kind

static void answer_reflection(Job *job) {
    ReflectionRequest *request = job->message;
    ReflectionResponse response = GRPC__REFLECTION__V1__RESPONSE__INIT;
    ReflectedSet set;
    if (!read_set(job, &set))
        return;
    response.valid_host = request->host;
    response.original_request = request;
    switch (request->message_request_case) {
    case ASKS_FOR(LIST_SERVICES): reply_services(job, response, &set); break;
    case ASKS_FOR(FILE_BY_FILENAME):
        reply_file(job, response, &set, find_file(&set, has_name, request->file_by_filename));
        break;
    case ASKS_FOR(FILE_CONTAINING_SYMBOL):
        reply_file(job, response, &set, find_file(&set, has_symbol, request->file_containing_symbol));
        break;
    case ASKS_FOR(ALL_EXTENSION_NUMBERS_OF_TYPE):
        reply_extensions(job, response, &set, request->all_extension_numbers_of_type);
        break;
    default: reply_not_found(job, response);
    }
}

#define REFLECTION(version)                                                          \
    GRPC_METHOD("grpc.reflection." version ".ServerReflection/ServerReflectionInfo", \
                grpc__reflection__v1__request),                                      \
        ACCESS_CLIENT, NEEDS_NOTHING, &grpc_question, .answer = answer_reflection, .takes_many = true

static const Route routes[] = {{REFLECTION("v1")}, {REFLECTION("v1alpha")}, {0}};

const RouteGroup reflection_routes = {routes};
