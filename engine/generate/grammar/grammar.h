/* Grammars that constrain generated text to JSON under a schema (docs/generation.md).
 *
 * Whatever a matcher has accepted can be completed to a valid text, so generation never reaches a dead end.
 * Grammars and token tries never change and may be shared by threads; a matcher belongs to one sequence. */
#ifndef ENGINE_GENERATE_GRAMMAR_GRAMMAR_H
#define ENGINE_GENERATE_GRAMMAR_GRAMMAR_H

#include "engine/json/tree.h"

typedef struct Grammar Grammar;

/* A grammar lives in `arena`, and keeps nothing of the schema. A keyword that cannot be enforced is named in
 * an ONNXD_INVALID_INPUT.
 *
 * Keys are as callers of OpenAI's API expect them: the required ones in the order of `properties`. Unlisted
 * keys come after those, and beside `properties` only if additionalProperties is given. */
Status grammar_from_schema(const Json *schema, Arena *arena, const Grammar **grammar);
Status grammar_for_any_object(Arena *arena, const Grammar **grammar);

typedef struct TokenTrie TokenTrie;

/* From the bytes of each id. A token without bytes is never allowed, so give none for special tokens, except
 * those that a tool format's markers are made of. The trie keeps nothing of `tokens`. */
Status token_trie_new(const String *tokens, size_t count, Arena *arena, const TokenTrie **result);
size_t token_trie_count(const TokenTrie *trie);
/* Nothing for an id past the end. */
String token_trie_bytes(const TokenTrie *trie, size_t id);

/* After an error, a matcher can only be freed. */
typedef struct {
    Buffer readings; /* every way to read the text so far: nearly always one */
    Buffer past;     /* what they refer to: the values around them and the keys seen */
} GrammarMatcher;

/* Free the matcher even if this fails. */
Status grammar_start(const Grammar *grammar, onnxd_budget *budget, GrammarMatcher *matcher);
void grammar_matcher_free(GrammarMatcher *matcher);

/* Moves past the bytes, if they are accepted. Otherwise the matcher stays where it is. */
Status grammar_advance(GrammarMatcher *matcher, String bytes, bool *accepted);
bool grammar_may_end(const GrammarMatcher *matcher);
/* Bit id % 64 of mask[id / 64] says whether that token is accepted. Writes every word that has a token. */
Status grammar_mask(GrammarMatcher *matcher, const TokenTrie *trie, uint64_t *mask);

#endif
