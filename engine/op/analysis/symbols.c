#include "engine/op/analysis/symbols.h"

enum { SUM, MINIMUM, QUOTIENT, BROADCAST };

/* Without padding, so that its bytes are a key. */
typedef struct {
    int64_t operation, offset;
    Size a, b;
} Formula;

typedef struct {
    Formula formula;
    Size result;
} Derivation;

Size symbol_new(Symbols *symbols) {
    return (Size){1, {BATCH_SYMBOL + ++symbols->count}};
}

static Formula commutative(int operation, Size a, Size b) {
    return memcmp(&a, &b, sizeof a) < 0 ? (Formula){operation, 0, a, b} : (Formula){operation, 0, b, a};
}

static String key_of(const Formula *formula) {
    return (String){(const char *)formula, sizeof *formula};
}

static Status remember(Symbols *symbols, Formula formula, Size result) {
    Derivation *derivation;
    TRY(ARENA_NEW(symbols->arena, derivation, 1));
    *derivation = (Derivation){formula, result};
    return table_put(&symbols->derived, symbols->arena, key_of(&derivation->formula), derivation);
}

static Status define(Symbols *symbols, Formula formula, Size result) {
    TRY(remember(symbols, formula, result));
    if (formula.operation != BROADCAST)
        return OK;
    /* Broadcasting with either operand again changes nothing, as in a chain of residual connections. */
    TRY(remember(symbols, commutative(BROADCAST, result, formula.a), result));
    return remember(symbols, commutative(BROADCAST, result, formula.b), result);
}

static Size derive(Symbols *symbols, Formula formula) {
    if (symbols->failure || !size_is_natural(formula.a) || !size_is_natural(formula.b) ||
        size_has_batch(formula.a) || size_has_batch(formula.b))
        return SIZE_UNKNOWN;
    const Derivation *earlier = table_get(&symbols->derived, key_of(&formula));
    if (earlier)
        return earlier->result;
    const Size result = symbol_new(symbols);
    symbols->failure = define(symbols, formula, result);
    return result;
}

Size size_add(Symbols *symbols, Size a, Size b) {
    if (size_is(a, 0) || size_is(b, 0))
        return size_is(a, 0) ? b : a;
    if (!size_is_known(a) || memcmp(a.symbols, b.symbols, sizeof a.symbols) != 0)
        return derive(symbols, commutative(SUM, a, b));
    if (__builtin_add_overflow(a.factor, b.factor, &a.factor))
        return SIZE_UNKNOWN;
    return a.factor ? a : size_of(0);
}

Size size_minimum(Symbols *symbols, Size a, Size b) {
    if (size_is_known(a) && memcmp(a.symbols, b.symbols, sizeof a.symbols) == 0)
        return a.factor < b.factor ? a : b;
    return derive(symbols, commutative(MINIMUM, a, b));
}

Size size_quotient(Symbols *symbols, Size a, int64_t offset, Size b) {
    const Size exact = offset ? SIZE_UNKNOWN : size_divide_exactly(a, b);
    if (size_is_known(exact))
        return exact;
    if (!offset && size_is_constant(a) && size_is_constant(b))
        return a.factor >= 0 && b.factor > 0 ? size_of(a.factor / b.factor) : SIZE_UNKNOWN;
    return derive(symbols, (Formula){QUOTIENT, offset, a, b});
}

Size size_broadcast(Symbols *symbols, Size a, Size b) {
    if (size_is(a, 1) || size_is(b, 1))
        return size_is(a, 1) ? b : a;
    if (size_equal(a, b) || size_is_constant(a))
        return a;
    return size_is_constant(b) ? b : derive(symbols, commutative(BROADCAST, a, b));
}
