/* A tokenizer.json, as the `tokenizers` library reads it. docs/texts.md lists the stages and limits.
 *
 * Files and texts are untrusted. What a Tokenizer answers never changes, and any number of threads may use
 * it at once. Every budget may be NULL. */
#ifndef ENGINE_TEXT_TOKENIZER_TOKENIZER_H
#define ENGINE_TEXT_TOKENIZER_TOKENIZER_H

#include "engine/runtime/arena.h"
#include "engine/runtime/buffer.h"
#include "engine/runtime/checkpoint.h"

typedef struct Tokenizer Tokenizer;

#define NO_TOKEN (-1)

/* `budget` pays for loading, and for the tokenizer while it lives. *tokenizer is NULL if there is no such
 * file. Errors name the file, not its folder. */
Status tokenizer_read(const char *path, onnxd_budget *budget, Tokenizer **tokenizer);
Status tokenizer_parse(String json, onnxd_budget *budget, Tokenizer **tokenizer);
void tokenizer_free(Tokenizer *tokenizer);
size_t tokenizer_resident_bytes(const Tokenizer *tokenizer);

/* One more than the highest id, added tokens included. */
size_t tokenizer_vocabulary_size(const Tokenizer *tokenizer);
/* Tokens are spelled as in the file: "Ġthe", "##ing". These give NO_TOKEN, and NULL data, for no such token.
 */
int32_t tokenizer_id(const Tokenizer *tokenizer, String token);
String tokenizer_token(const Tokenizer *tokenizer, int32_t id);
bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id);
/* NO_TOKEN if there is none. */
int32_t tokenizer_unknown_id(const Tokenizer *tokenizer);
/* What the tokens that continue a word begin with, such as "##"; or empty. */
String tokenizer_subword_prefix(const Tokenizer *tokenizer);
/* How many tokens the post-processor puts around one text, or a pair. */
size_t tokenizer_framing_count(const Tokenizer *tokenizer, bool is_pair);

typedef struct {
    size_t start, end;
} TextRange;

/* Zeroed, it encodes as the library does, except that the file's truncation and padding are never obeyed. */
typedef struct {
    onnxd_budget *budget;
    Checkpoint checkpoint;
    bool no_framing; /* add_special_tokens=False */
    bool with_places;

    size_t max_tokens; /* framing included; 0 for no limit. Of a pair, the longer text is cut first */
    bool cut_left;     /* keep the end of a text, not its start */
    bool count_cut;    /* read all of a text that is cut, so that Encoding.cut is exact */

    /* The bytes of the first text that users wrote, in order and not overlapping. No special token is made
     * of text that has any of them, other than the unknown token. */
    const TextRange *user_ranges;
    size_t user_range_count;
} EncodeOptions;

/* Where a token came from. A framing token has the bytes 0 to 0, and -1 as its word and text. */
typedef struct {
    uint32_t start, end; /* bytes of the original, on the edges of characters */
    int32_t word;        /* counted in its own text */
    int32_t text;        /* 0, or 1 for the second of a pair */
} TokenPlace;

typedef struct {
    size_t count;
    int32_t *ids;
    uint8_t *type_ids;
    bool *is_framing;   /* the library's special_tokens_mask; see also tokenizer_is_special */
    TokenPlace *places; /* NULL unless asked for */
    size_t cut;         /* tokens lost to max_tokens. Without count_cut a lower bound, 0 only if none was */
} Encoding;

/* Text that is not UTF-8 is invalid input. After an error the encoding is empty. */
Status tokenizer_encode(const Tokenizer *tokenizer, String text, const EncodeOptions *options,
                        Encoding *encoding);
Status tokenizer_encode_pair(const Tokenizer *tokenizer, String first, String second,
                             const EncodeOptions *options, Encoding *encoding);
void encoding_free(Encoding *encoding);

typedef struct {
    Checkpoint checkpoint;
    bool skip_special;
    /* The ids follow other text, such as a prompt, so the first keeps the space that it starts with. */
    bool continues_text;
} DecodeOptions;

/* Appends valid UTF-8, and charges its work to the buffer's budget. Ids that have no token add nothing. */
Status tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count,
                        const DecodeOptions *options, Buffer *text);

/* Decodes an id at a time, for one thread at a time. Each call appends whole characters, perhaps none, and
 * together they are what tokenizer_decode gives. After the finish or an error it can only be freed. */
typedef struct DecodeStream DecodeStream;
Status decode_stream_new(const Tokenizer *tokenizer, const DecodeOptions *options, onnxd_budget *budget,
                         DecodeStream **stream);
Status decode_stream_push(DecodeStream *stream, int32_t id, Buffer *text);
Status decode_stream_finish(DecodeStream *stream, Buffer *text);
void decode_stream_free(DecodeStream *stream);

/* For every id, the bytes that it adds in the middle of a text, which may be part of a character. Special
 * tokens have their spelling. The table has tokenizer_vocabulary_size entries, and lies in the arena. */
Status tokenizer_token_bytes(const Tokenizer *tokenizer, Arena *arena, const String **bytes);

#endif
