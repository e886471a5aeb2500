// The checks that the tests share.

#include <stdio.h>
#include <stdlib.h>

#include <tickwire.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == TICKWIRE_OK)

static void expect(bool holds, const char *text, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s (%s)\n", line, text, tickwire_last_error());
        exit(EXIT_FAILURE);
    }
}
