/* gRPC's framing and the messages of every service, through the whole transport.
 *
 * An input is a script in protobuf's wire form: a field's number is a step, which acts on the latest call.
 * HTTP/2's frames and HPACK are written here, so that mutations land in what our own code reads. */
#include "server/protocols/oip/grpc.h"
#include "server/protocols/tensorflow/grpc.h"
#include "server/transport/grpc/transport.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/daemon.h"
#include "tests/fuzz/support/fields.h"
#include "tests/fuzz/support/grpc_client.h"
#include "tests/fuzz/support/replies.h"

#include <unistd.h>

enum {
    STEP_CALL = 1,
    STEP_MESSAGE,
    STEP_COMPRESSED_MESSAGE,
    STEP_DATA, /* without a prefix */
    STEP_END,
    STEP_RESET,
    STEP_AWAIT,
    STEP_SWITCH, /* to another call */
    STEP_FRAME,  /* any type, flags and payload; after it, no reply is owed */
    STEP_PAUSE =
        100, /* for a tick of the loop's clock; a number that mutations seldom hit, since it is slow */
};

typedef struct {
    Client client;
    size_t current;
    bool tampered, has_paused;
    struct {
        onnxd_string headers, message; /* the message is set if it is all that the call sent */
        size_t pieces;
    } sent[MOST_CALLS];
} Script;

static Grpc *grpc;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    REQUIRE(!grpc_start(daemon_start("--request-memory-mb=1"), &grpc));
    return 0;
}

static void end_call(Client *client, size_t call) {
    if (!client->calls[call].ended)
        client_frame(client, call, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, string_of(""));
    client->calls[call].ended = true;
}

static void send_piece(Script *script, WireField step) {
    Client *client = &script->client;
    size_t call = script->current;
    if (client->calls[call].ended)
        return;
    bool is_lone_message = !script->sent[call].pieces++ && step.number != STEP_DATA;
    script->sent[call].message = is_lone_message ? step.contents : (onnxd_string){0};
    if (step.number == STEP_DATA) {
        client_frame(client, call, NGHTTP2_DATA, 0, step.contents);
    } else if (step.number == STEP_MESSAGE) {
        client_message(client, call, step.contents, false);
    } else {
        Buffer packed = {0};
        append_compressed(&packed, step.contents, true);
        client_message(client, call, (onnxd_string){packed.data, packed.size}, true);
        buffer_free(&packed);
    }
}

static void take_step(Script *script, WireField step) {
    Client *client = &script->client;
    onnxd_string bytes = step.contents;
    if (step.number == STEP_CALL && client->call_count < MOST_CALLS) {
        script->current = client->call_count;
        script->sent[script->current].headers = bytes;
        client_call(client, bytes);
    } else if (step.number == STEP_FRAME && bytes.size >= 2) {
        script->tampered = true;
        client_frame(client, bytes.data[0] & 0x80 ? MOST_CALLS : script->current, bytes.data[0] & 0x7F,
                     bytes.data[1], (onnxd_string){bytes.data + 2, bytes.size - 2});
    } else if (!client->call_count) {
        return;
    } else if (step.number >= STEP_MESSAGE && step.number <= STEP_DATA) {
        send_piece(script, step);
    } else if (step.number == STEP_END) {
        end_call(client, script->current);
    } else if (step.number == STEP_RESET) {
        client_frame(client, script->current, NGHTTP2_RST_STREAM, 0, (onnxd_string){"\0\0\0\x08", 4});
        client->calls[script->current].ended = client->calls[script->current].over = true;
    } else if (step.number == STEP_AWAIT && !script->tampered) {
        client_await(client);
    } else if (step.number == STEP_PAUSE && !script->tampered && !script->has_paused) {
        script->has_paused = true;
        client_await(client);
        usleep(110000);
    } else if (step.number == STEP_SWITCH) {
        script->current = step.value % client->call_count;
    }
}

static bool same_bytes(const void *a, const void *b, size_t size) {
    return !size || memcmp(a, b, size) == 0;
}

/* The models that are named after a datatype answer with their input. Any byte but 0 is a true BOOL. */
static bool echoes(const char *model) {
    return *model >= 'A' && *model <= 'Z' && strcmp(model, "BOOL") != 0;
}

static void check_inference(void *sent, void *got) {
    const Inference__Request *request = sent;
    const Inference__Response *response = got;
    REQUIRE(strcmp(request->id, response->id) == 0 && response->n_outputs == response->n_raw_output_contents);
    if (!echoes(request->model_name) || (request->n_outputs && request->outputs[0]->n_parameters))
        return;
    REQUIRE(request->n_inputs == 1 && response->n_outputs == 1);
    const Inference__Tensor *input = request->inputs[0];
    const Inference__Port *output = response->outputs[0];
    REQUIRE(strcmp(input->datatype, output->datatype) == 0 && input->n_shape == output->n_shape);
    REQUIRE(same_bytes(input->shape, output->shape, input->n_shape * sizeof(int64_t)));
    const ProtobufCBinaryData *in = request->raw_input_contents, *out = response->raw_output_contents;
    REQUIRE(!request->n_raw_input_contents ||
            (in->len == out->len && same_bytes(in->data, out->data, in->len)));
}

/* A short list is filled up, so what was sent is the start of what comes back. */
#define REQUIRE_PREFIX(list)                                    \
    REQUIRE(!out->n_##list || (in->n_##list <= out->n_##list && \
                               same_bytes(in->list, out->list, in->n_##list * sizeof *in->list)))

static void check_prediction(void *sent, void *got) {
    const Tensorflow__Serving__PredictRequest *request = sent;
    const Tensorflow__Serving__PredictResponse *response = got;
    if (!echoes(request->model_spec->name))
        return;
    REQUIRE(request->n_inputs == 1 && response->n_outputs == 1);
    const Tensorflow__Serving__Tensor *in = request->inputs[0]->value, *out = response->outputs[0]->value;
    REQUIRE(in->dtype == out->dtype && in->tensor_shape->n_dim == out->tensor_shape->n_dim);
    for (size_t axis = 0; axis < in->tensor_shape->n_dim; axis++)
        REQUIRE(in->tensor_shape->dim[axis]->size == out->tensor_shape->dim[axis]->size);
    if (in->tensor_content.len)
        return;
    REQUIRE_PREFIX(float_val);
    REQUIRE_PREFIX(double_val);
    REQUIRE_PREFIX(int_val);
    REQUIRE_PREFIX(int64_val);
    REQUIRE_PREFIX(half_val);
    REQUIRE_PREFIX(uint32_val);
    REQUIRE_PREFIX(uint64_val);
}

static const struct {
    const char *path;
    const ProtobufCMessageDescriptor *request, *response;
    void (*check)(void *request, void *response);
} predictions[] = {
    {":path /inference.GRPCInferenceService/ModelInfer\n", &inference__request__descriptor,
     &inference__response__descriptor, check_inference},
    {":path /tensorflow.serving.PredictionService/Predict\n",
     &tensorflow__serving__predict_request__descriptor, &tensorflow__serving__predict_response__descriptor,
     check_prediction},
};

/* Only where the path is the first header, and so cannot be part of another. */
static void check_answer(onnxd_string headers, onnxd_string message, const Buffer *replies) {
    for (size_t i = 0; i < COUNT_OF(predictions); i++) {
        size_t size = strlen(predictions[i].path);
        if (headers.size < size || memcmp(headers.data, predictions[i].path, size) != 0)
            continue;
        REQUIRE(replies->size >= PREFIX_SIZE);
        ProtobufCMessage *request = protobuf_c_message_unpack(predictions[i].request, NULL, message.size,
                                                              (const uint8_t *)message.data);
        ProtobufCMessage *response =
            protobuf_c_message_unpack(predictions[i].response, NULL, replies->size - PREFIX_SIZE,
                                      (uint8_t *)replies->data + PREFIX_SIZE);
        REQUIRE(request && response);
        predictions[i].check(request, response);
        protobuf_c_message_free_unpacked(request, NULL);
        protobuf_c_message_free_unpacked(response, NULL);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Script script = {0};
    Client *client = &script.client;
    int server;
    client_open(client, daemon_socket_pair(&server));
    REQUIRE(service_take_connection(grpc->service));
    loop_adopt(grpc->loops, server);
    onnxd_string steps = {(const char *)data, size};
    for (WireField step; field_take(&steps, &step);)
        take_step(&script, step);
    for (size_t i = 0; i < client->call_count; i++)
        end_call(client, i);
    if (!script.tampered)
        client_await(client);
    client_abandon(client);
    for (size_t i = 0; i < client->call_count; i++)
        if (client->calls[i].status == GRPC_OK && script.sent[i].message.data)
            check_answer(script.sent[i].headers, script.sent[i].message, &client->calls[i].replies);
    client_close(client);
    daemon_settle();
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return fields_mutate(data, size, max_size, 0, seed);
}
