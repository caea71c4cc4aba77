/* What decoder.c, sequence.c and step.c share. */
#ifndef ENGINE_GENERATE_STATE_H
#define ENGINE_GENERATE_STATE_H

#include "engine/generate/pages.h"
#include "engine/generate/variant.h"

struct Decoder {
    onnxd_model *model;
    Arena arena;
    DecoderPorts ports;
    DecoderVariant variant;
    DecoderTraits traits;
    PageStore store;
};

struct DecoderSequence {
    Decoder *decoder;
    Arena arena;
    SequenceOptions options; /* `cache` is NULL once no more pages are to be kept */
    size_t length;
    int32_t *tokens;
    Value **values; /* by the graph's inputs: the held ones, and without pages the pasts */
    float **pages;  /* NULL from the first that is not needed yet */
    /* For each of the first `kept` pages, its entry; preceded by a 0, which stands before the first. */
    uint64_t *entries;
    size_t kept;
};

/* sequence.c */
Status sequence_make_room(DecoderSequence *sequence, size_t length);
/* Offers the pages that have become full to later sequences. */
void sequence_keep_pages(DecoderSequence *sequence);

#endif
