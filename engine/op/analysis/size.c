#include "engine/op/analysis/size.h"

static int symbol_count(Size size) {
    int count = 0;
    while (count < SIZE_MAX_SYMBOLS && size.symbols[count])
        count++;
    return count;
}

Size size_multiply(Size a, Size b) {
    if (size_is(a, 0) || size_is(b, 0))
        return size_of(0);
    int a_count = symbol_count(a), b_count = symbol_count(b);
    Size product = {0};
    if (!size_is_known(a) || !size_is_known(b) || a_count + b_count > SIZE_MAX_SYMBOLS ||
        __builtin_mul_overflow(a.factor, b.factor, &product.factor))
        return SIZE_UNKNOWN;
    for (int i = 0, j = 0, next = 0; next < a_count + b_count; next++) {
        bool from_a = j == b_count || (i < a_count && a.symbols[i] > b.symbols[j]);
        product.symbols[next] = from_a ? a.symbols[i++] : b.symbols[j++];
    }
    return product;
}

Size size_divide_exactly(Size a, Size b) {
    if (!size_is_known(a) || !size_is_known(b) || b.factor <= 0 || a.factor % b.factor)
        return SIZE_UNKNOWN;
    Size quotient = size_of(a.factor / b.factor);
    int cancelled = 0, kept = 0;
    for (int i = 0; i < symbol_count(a); i++) {
        if (a.symbols[i] == b.symbols[cancelled])
            cancelled++;
        else
            quotient.symbols[kept++] = a.symbols[i];
    }
    return cancelled == symbol_count(b) ? quotient : SIZE_UNKNOWN;
}

Size size_product(const Size *sizes, int first, int end) {
    Size product = size_of(1);
    for (int i = first; i < end; i++)
        product = size_multiply(product, sizes[i]);
    return product;
}

int size_degree(Size size, uint32_t symbol) {
    int degree = 0;
    for (int i = 0; i < SIZE_MAX_SYMBOLS; i++)
        degree += size.symbols[i] == symbol;
    return degree;
}
