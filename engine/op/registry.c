/* The operators of this build. The Makefile lists every family in op_families.h. A small build compiles
 * this file with a shorter list, which also defines SELECTED_OPERATORS. */
#include "engine/op/row.h"

#define MOST_VERSIONS_KEPT 16

#define FAMILY(name) extern const OpFamily op_family_##name;
#include "op_families.h"
#undef FAMILY

#define FAMILY(name) &op_family_##name,
static const OpFamily *const families[] = {
#include "op_families.h" // NOLINT(readability-duplicate-include)
};

const Operator *op_at(size_t index) {
    if (index < OP_COUNT)
        return &schema_operators[index];
    index -= OP_COUNT;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (families[i]->custom && index-- == 0)
            return families[i]->custom;
    return NULL;
}

const Operator *op_find(const char *domain, const char *name) {
    const Operator *op = operator_find(domain, name);
    if (op)
        return op;
    for (size_t i = OP_COUNT; (op = op_at(i)); i++)
        if (strcmp(op->domain, domain) == 0 && strcmp(op->name, name) == 0)
            break;
    return op;
}

static bool serves(const OpImpl *row, const Schema *schema) {
    return row->op == schema->op && !(row->flags & OP_SCAFFOLD) && row->since <= schema->since &&
           (!row->until || schema->since <= row->until);
}

static const OpImpl *search_rows(const Schema *schema) {
    const OpImpl *best = NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const OpFamily *family = families[i];
        if (family->custom != schema->custom)
            continue;
        for (const OpImpl *row = family->rows; row < family->rows + family->count; row++)
            if (serves(row, schema) && (!best || row->since > best->since))
                best = row;
    }
    return best;
}

/* Every node of a model asks, so each answer is kept. Threads that race write the same one. */
const OpImpl *op_resolve(const Schema *schema) {
    static const OpImpl *_Atomic found[OP_COUNT][MOST_VERSIONS_KEPT];
    const size_t version = schema - schema_operator(schema)->versions;
    if (schema->custom || version >= MOST_VERSIONS_KEPT)
        return search_rows(schema);
    const OpImpl *row = found[schema->op][version];
    if (!row)
        found[schema->op][version] = row = search_rows(schema);
    return row;
}

bool op_is_selected(const Schema *schema) {
#ifdef SELECTED_OPERATORS
    static const bool selected[OP_COUNT + 1] = {[OP_CUSTOM] = true, SELECTED_OPERATORS};
    return selected[schema->op];
#else
    (void)schema;
    return true;
#endif
}
