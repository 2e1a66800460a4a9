/* BODY for the instruction set that _sets.h has just described. */

typedef double Vector __attribute__((vector_size(8 * LANES), may_alias));
typedef uint64_t Bits __attribute__((vector_size(8 * LANES), may_alias));

#include BODY

#undef NAME
#undef TARGET
#undef LANES
#undef FMA
#undef LEAST
#undef MOST
#undef SUM
