/* The "post_processor" of a tokenizer.json, which frames one text or a pair with special tokens. */
#ifndef ENGINE_TEXT_TOKENIZER_POST_PROCESSOR_H
#define ENGINE_TEXT_TOKENIZER_POST_PROCESSOR_H

#include "engine/text/tokenizer/vocabulary.h"

enum { MOST_FRAME_ITEMS = 64, FRAMING = -1 };

typedef struct {
    int32_t text; /* 0 or 1 for the tokens of that text, or FRAMING for the token `id` */
    int32_t id, type_id;
} FrameItem;

/* Each of its texts is in it once. */
typedef struct {
    FrameItem items[MOST_FRAME_ITEMS];
    size_t count; /* 0 if the file has no frame for a pair */
} TokenFrame;

typedef struct {
    TokenFrame single, pair;
    bool is_framed;
    bool trims_places;       /* a token's place leaves out its spaces */
    bool keeps_prefix_space; /* but not the one that was put before the text */
} PostProcessor;

Status post_processor_read(const Json *stage, PostProcessor *processor);

#endif
