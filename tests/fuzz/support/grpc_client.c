#include "tests/fuzz/support/grpc_client.h"

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/daemon.h"

#include <sys/socket.h>
#include <unistd.h>

enum { FRAME_HEAD = 9, MESSAGE_PREFIX = 5, NO_CALL = MOST_CALLS };

static void append_number(Buffer *out, size_t number, int bytes) {
    while (bytes--)
        buffer_char(out, (char)(number >> 8 * bytes));
}

static size_t number_at(const char *data, int bytes) {
    size_t number = 0;
    while (bytes--)
        number = number << 8 | (uint8_t)*data++;
    return number;
}

void client_frame(Client *client, size_t call, uint8_t type, uint8_t flags, onnxd_string payload) {
    append_number(&client->out, payload.size << 16 | type << 8 | flags, 5);
    append_number(&client->out, call < NO_CALL ? 2 * call + 1 : 0, 4);
    buffer_append(&client->out, payload.data, payload.size);
}

/* The windows are opened wide, so that no reply has to wait. */
void client_open(Client *client, int socket) {
    *client = (Client){socket};
    REQUIRE(nghttp2_hd_inflate_new(&client->inflater) == 0);
    buffer_text(&client->out, NGHTTP2_CLIENT_MAGIC);
    client_frame(client, NO_CALL, NGHTTP2_SETTINGS, 0, (onnxd_string){"\0\4\x40\0\0\0", 6});
    client_frame(client, NO_CALL, NGHTTP2_WINDOW_UPDATE, 0, (onnxd_string){"\x40\0\0\0", 4});
}

void client_close(Client *client) {
    close(client->socket);
    nghttp2_hd_inflate_del(client->inflater);
    buffer_free(&client->out);
    buffer_free(&client->in);
    for (size_t i = 0; i < client->call_count; i++)
        buffer_free(&client->calls[i].replies);
}

/* HPACK's string without Huffman coding. */
static void append_literal(Buffer *out, const char *text, const char *end) {
    size_t size = end - text;
    buffer_char(out, (char)smaller(size, 127));
    if (size >= 127) {
        for (size -= 127; size >= 128; size >>= 7)
            buffer_char(out, (char)(size | 128));
        buffer_char(out, (char)size);
    }
    buffer_append(out, text, end - text);
}

void client_call(Client *client, onnxd_string headers) {
    Buffer block = {0};
    for (const char *line = headers.data, *end = line + headers.size, *stop; line < end; line = stop + 1) {
        stop = memchr(line, '\n', end - line) ?: end;
        const char *space = memchr(line, ' ', stop - line);
        buffer_char(&block, 0); /* a new name, which is not indexed */
        append_literal(&block, line, space ?: stop);
        append_literal(&block, space ? space + 1 : stop, stop);
    }
    client->calls[client->call_count] =
        (ClientCall){memmem(headers.data, headers.size, "Health/Watch", 12), .status = NO_STATUS};
    client_frame(client, client->call_count++, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS,
                 (onnxd_string){block.data, block.size});
    buffer_free(&block);
}

void client_message(Client *client, size_t call, onnxd_string message, bool compressed) {
    Buffer whole = {0};
    append_number(&whole, (size_t)compressed << 32 | message.size, MESSAGE_PREFIX);
    buffer_append(&whole, message.data, message.size);
    client_frame(client, call, NGHTTP2_DATA, 0, (onnxd_string){whole.data, whole.size});
    buffer_free(&whole);
}

/* Every failure has a message in printable ASCII. */
static void read_headers(Client *client, ClientCall *call, onnxd_string block) {
    bool explained = false;
    for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv field;
        ssize_t used = nghttp2_hd_inflate_hd2(client->inflater, &field, &flags, (const uint8_t *)block.data,
                                              block.size, 1);
        REQUIRE(used >= 0);
        block = (onnxd_string){block.data + used, block.size - used};
        if (!(flags & NGHTTP2_HD_INFLATE_EMIT))
            continue;
        onnxd_string name = {(const char *)field.name, field.namelen};
        REQUIRE(field.valuelen && field.value[0] != ' ' && field.value[field.valuelen - 1] != ' ');
        for (size_t i = 0; i < field.valuelen; i++)
            REQUIRE(field.value[i] >= ' ' && field.value[i] <= '~');
        if (string_is(name, "grpc-status"))
            call->status = (int)strtol((const char *)field.value, NULL, 10);
        explained |= string_is(name, "grpc-message");
    }
    nghttp2_hd_inflate_end_headers(client->inflater);
    REQUIRE(explained == (call->status > 0));
}

static void require_whole_messages(const Buffer *replies) {
    size_t at = 0;
    for (; at + MESSAGE_PREFIX <= replies->size; at += MESSAGE_PREFIX + number_at(replies->data + at + 1, 4))
        REQUIRE(replies->data[at] == 0);
    REQUIRE(at == replies->size);
}

static void read_frame(Client *client, const char *head, onnxd_string payload) {
    uint8_t type = head[3], flags = head[4];
    size_t stream = number_at(head + 5, 4);
    client->gone |= type == NGHTTP2_GOAWAY;
    if (!stream)
        return;
    REQUIRE(stream / 2 < client->call_count);
    ClientCall *call = &client->calls[stream / 2];
    if (type == NGHTTP2_HEADERS)
        read_headers(client, call, payload);
    if (type == NGHTTP2_DATA)
        buffer_append(&call->replies, payload.data, payload.size);
    bool ends = (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) && (flags & NGHTTP2_FLAG_END_STREAM);
    if (ends) {
        REQUIRE(call->status != NO_STATUS);
        require_whole_messages(&call->replies);
    }
    call->over |= ends || type == NGHTTP2_RST_STREAM || (call->is_watch && type == NGHTTP2_DATA);
}

static void read_frames(Client *client) {
    Buffer *in = &client->in;
    size_t at = 0;
    for (size_t size; at + FRAME_HEAD <= in->size; at += FRAME_HEAD + size) {
        if (at + FRAME_HEAD + (size = number_at(in->data + at, 3)) > in->size)
            break;
        read_frame(client, in->data + at, (onnxd_string){in->data + at + FRAME_HEAD, size});
    }
    memmove(in->data, in->data + at, in->size -= at);
}

void client_await(Client *client) {
    daemon_send(client->socket, &client->out);
    client->out.size = 0;
    for (const ClientCall *call = client->calls; call < client->calls + client->call_count; call++) {
        while (call->ended && !call->over && !client->gone) {
            REQUIRE(daemon_receive(client->socket, &client->in)); /* it never closes without a GOAWAY */
            read_frames(client);
        }
    }
}

void client_abandon(Client *client) {
    daemon_send(client->socket, &client->out);
    shutdown(client->socket, SHUT_WR);
    while (daemon_receive(client->socket, &client->in))
        client->in.size = 0;
}
