/* NFD, NFKD, NFC and NFKC. */
#ifndef ENGINE_TEXT_TOKENIZER_NORMAL_FORMS_H
#define ENGINE_TEXT_TOKENIZER_NORMAL_FORMS_H

#include "engine/text/tokenizer/effort.h"
#include "engine/text/tokenizer/excerpt.h"

typedef struct {
    bool compatible, composed;
} NormalForm;

Status normal_form_write(NormalForm form, Rewriter *rewriter, Effort *effort);

#endif
